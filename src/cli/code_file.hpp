// An executable or library as an unwinder needs it: its instructions and call frame information.
#pragma once

#include <elfutils/libdw.h>

#include <cstdlib>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "cli/descriptor.hpp"

namespace evloom::cli {

// How to find the caller's registers from one range of instructions.
using frame_rules = std::unique_ptr<Dwarf_Frame, void (*)(void*)>;

// Addresses are those that the file was linked at. One that cannot be read holds nothing.
class code_file {
 public:
  // `mapped_path` is as /proc/PID/maps has it.
  code_file(const std::string& mapped_path, pid_t pid);

  const std::string& path() const { return path_; }
  std::uint64_t build_id() const;

  std::optional<std::uint64_t> address_of(std::uint64_t file_offset) const;
  // Empty unless all of them are in the file.
  std::string_view bytes(std::uint64_t address, std::size_t count) const;
  // Null if there are none.
  frame_rules rules_at(std::uint64_t address);

 private:
  template <class Predicate>
  std::optional<GElf_Phdr> find_segment(Predicate matches) const;

  std::string path_;
  descriptor file_;
  std::string image_;
  std::unique_ptr<Elf, int (*)(Elf*)> elf_{nullptr, elf_end};
  std::unique_ptr<Dwarf_CFI, int (*)(Dwarf_CFI*)> eh_frame_{nullptr, dwarf_cfi_end};
  std::unique_ptr<Dwarf, int (*)(Dwarf*)> debug_{nullptr, dwarf_end};
};

}  // namespace evloom::cli
