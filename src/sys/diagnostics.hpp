// Lines on stderr, and the library's own assertions. None of it needs memory.
#pragma once

namespace evloom::sys {

// Writes "evloom: TEXT", unless there have been too many such lines lately.
void warn(const char* text);
// Writes "evloom: LEADTEXT" and aborts.
[[noreturn, gnu::cold]] void abort_with(const char* lead, const char* text);

#ifdef NDEBUG
inline constexpr bool is_debug_build = false;
#else
inline constexpr bool is_debug_build = true;
#endif

// For what only a mistake in the library can break. What a program can break is ev_verify's task.
inline void debug_require(bool holds, const char* invariant) {
  if (is_debug_build && !holds) abort_with("this invariant is broken: ", invariant);
}

}  // namespace evloom::sys
