// The little that must be read from x86-64 instructions to find a frame without its frame pointer.
#pragma once

#include "cli/code_file.hpp"

namespace evloom::cli::x86 {

inline constexpr unsigned frame_pointer_register = 6;

struct prologue {
  std::uint64_t function = 0;
  // From the stack pointer to the frame pointer. alloca and alignment can only add to it.
  std::uint64_t frame_bytes = 0;
};

// Of the function around `address`, which must keep a frame pointer there.
std::optional<prologue> prologue_of(code_file& file, std::uint64_t address);

struct call {
  // Unknown if it goes through a pointer or the PLT.
  std::optional<std::uint64_t> target;
};

std::optional<call> call_before(const code_file& file, std::uint64_t return_address);

// False only if the function at `target` neither holds `address` nor can jump to another.
bool may_lead_to(code_file& file, std::uint64_t target, std::uint64_t address);

}  // namespace evloom::cli::x86
