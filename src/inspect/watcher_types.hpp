#pragma once

#include <ev.h>

#include "inspect/session.hpp"

namespace evloom::inspect {

struct watcher_type {
  int code;
  const char* name;
};

// In the order of census::watchers.
inline constexpr watcher_type watcher_types[watcher_type_count] = {
    {EV_IO, "io"},       {EV_TIMER, "timer"}, {EV_PERIODIC, "periodic"}, {EV_SIGNAL, "signal"},
    {EV_CHILD, "child"}, {EV_STAT, "stat"},   {EV_IDLE, "idle"},         {EV_PREPARE, "prepare"},
    {EV_CHECK, "check"}, {EV_EMBED, "embed"}, {EV_FORK, "fork"},         {EV_CLEANUP, "cleanup"},
    {EV_ASYNC, "async"}};

// watcher_type_count if the code is not a type.
constexpr std::uint32_t watcher_type_index(int code) {
  std::uint32_t index = 0;
  while (index < watcher_type_count && watcher_types[index].code != code) ++index;
  return index;
}

constexpr const char* watcher_type_name(int code) {
  if (code == task_type) return "task";
  const std::uint32_t index = watcher_type_index(code);
  return index < watcher_type_count ? watcher_types[index].name : "fed";
}

}  // namespace evloom::inspect
