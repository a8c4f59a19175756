#include "cli/code_file.hpp"

#include <elfutils/libdwelf.h>
#include <fcntl.h>

#include <climits>

#include "cli/mappings.hpp"
#include "cli/session_file.hpp"
#include "cli/text.hpp"

namespace evloom::cli {
namespace {

constexpr std::string_view vdso = "[vdso]";
constexpr std::string_view deleted = " (deleted)";

// The kernel gives every process the same one.
std::string own_vdso() {
  for (const mapping& each : parse_mappings(read_process_file(getpid(), "maps").value_or("")))
    if (each.path == vdso)
      return std::string(reinterpret_cast<const char*>(each.start), each.end - each.start);
  return "";
}

// Of the files that have been deleted or replaced, /proc keeps the executable within reach.
descriptor open_mapped(const std::string& mapped_path, pid_t pid) {
  const std::string executable = format("/proc/%d/exe", pid);
  char target[PATH_MAX] = {};
  const bool is_executable =
      readlink(executable.c_str(), target, sizeof target - 1) > 0 && target == mapped_path;
  return descriptor(open((is_executable ? executable : mapped_path).c_str(),
                         O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
}

}  // namespace

code_file::code_file(const std::string& mapped_path, pid_t pid) : path_(mapped_path) {
  if (path_.ends_with(deleted)) path_.resize(path_.size() - deleted.size());
  elf_version(EV_CURRENT);
  if (path_ == vdso) {
    image_ = own_vdso();
    elf_.reset(elf_memory(image_.data(), image_.size()));
  } else if ((file_ = open_mapped(mapped_path, pid))) {
    elf_.reset(elf_begin(file_.get(), ELF_C_READ_MMAP, nullptr));
  }
  if (elf_) eh_frame_.reset(dwarf_getcfi_elf(elf_.get()));
}

std::uint64_t code_file::build_id() const {
  const void* id = nullptr;
  const ssize_t size = elf_ ? dwelf_elf_gnu_build_id(elf_.get(), &id) : 0;
  return size > 0 ? inspect::short_build_id(id, size) : 0;
}

template <class Predicate>
std::optional<GElf_Phdr> code_file::find_segment(Predicate matches) const {
  GElf_Phdr segment;
  for (int i = 0; gelf_getphdr(elf_.get(), i, &segment); ++i)
    if (segment.p_type == PT_LOAD && matches(segment)) return segment;
  return std::nullopt;
}

std::optional<std::uint64_t> code_file::address_of(std::uint64_t file_offset) const {
  const auto segment = find_segment(
      [&](const GElf_Phdr& each) { return file_offset - each.p_offset < each.p_filesz; });
  if (!segment) return std::nullopt;
  return file_offset - segment->p_offset + segment->p_vaddr;
}

std::string_view code_file::bytes(std::uint64_t address, std::size_t count) const {
  const auto segment =
      find_segment([&](const GElf_Phdr& each) { return address - each.p_vaddr < each.p_filesz; });
  if (!segment) return {};
  std::size_t size = 0;
  const char* image = elf_rawfile(elf_.get(), &size);
  const std::uint64_t start = address - segment->p_vaddr + segment->p_offset;
  if (!image || start > size || count > size - start) return {};
  return {image + start, count};
}

frame_rules code_file::rules_at(std::uint64_t address) {
  Dwarf_Frame* rules = nullptr;
  if (dwarf_cfi_addrframe(eh_frame_.get(), address, &rules) == 0) return {rules, std::free};
  // Code built with -fno-asynchronous-unwind-tables has them only in its debug information.
  if (elf_ && !debug_) debug_.reset(dwarf_begin_elf(elf_.get(), DWARF_C_READ, nullptr));
  const bool found = dwarf_cfi_addrframe(dwarf_getcfi(debug_.get()), address, &rules) == 0;
  return {found ? rules : nullptr, std::free};
}

}  // namespace evloom::cli
