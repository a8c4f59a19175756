// The evx_* tables of functions start with their size, so that they can grow. A program's table
// may be shorter or longer than this library's.
#pragma once

#include <cstddef>

#include "evx.h"

namespace evloom::core {

// Release 1.0 did not read `size`, so its programs may have left that 0.
constexpr size_t size_in_1_0(const evx_observer* table) {
  return offsetof(evx_observer, replaced) + sizeof table->replaced;
}
constexpr size_t size_in_1_0(const evx_creation_hooks* table) {
  return offsetof(evx_creation_hooks, created) + sizeof table->created;
}
constexpr size_t size_in_1_0(const evx_clock* table) {
  return offsetof(evx_clock, idle) + sizeof table->idle;
}

// Null if there is no table, or if it ends before the member does.
template <class Table, class Function>
Function function_in(const Table* table, Function Table::*member) {
  if (!table) return nullptr;
  const auto* start = reinterpret_cast<const char*>(&(table->*member));
  const size_t end = start - reinterpret_cast<const char*>(table) + sizeof(Function);
  return end <= (table->size ? table->size : size_in_1_0(table)) ? table->*member : nullptr;
}

}  // namespace evloom::core
