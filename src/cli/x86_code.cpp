#include "cli/x86_code.hpp"

#include <dwarf.h>

#include <algorithm>

#include "cli/thread_sample.hpp"

namespace evloom::cli::x86 {
namespace {

using namespace std::string_view_literals;

constexpr auto endbr64 = "\xf3\x0f\x1e\xfa"sv;
constexpr auto bnd_prefix = "\xf2"sv;
constexpr auto jump_through_pointer = "\xff\x25"sv;
constexpr auto subtract_byte_from_sp = "\x48\x83\xec"sv;
constexpr auto subtract_word_from_sp = "\x48\x81\xec"sv;
constexpr auto direct_call = "\xe8"sv;
constexpr std::size_t longest_prologue_bytes = 64;
constexpr int most_rows_in_a_function = 256;
constexpr unsigned callee_saved_registers[] = {3, 12, 13, 14, 15};

template <class Number>
Number operand(std::string_view bytes) {
  Number number = 0;
  if (bytes.size() >= sizeof number) bytes.copy(reinterpret_cast<char*>(&number), sizeof number);
  return number;
}

// The rules show the row after `push %rbp`, whether or not the file has symbols.
bool follows_first_push(Dwarf_Frame* rules) {
  Dwarf_Op* frame_address = nullptr;
  std::size_t count = 0;
  return dwarf_frame_cfa(rules, &frame_address, &count) == 0 && count == 1 &&
         frame_address->atom == DW_OP_bregx && frame_address->number == sp_register &&
         frame_address->number2 == 16;
}

std::optional<std::uint64_t> function_around(code_file& file, std::uint64_t address) {
  bool is_first_row = false;
  for (int count = 0; count < most_rows_in_a_function; ++count) {
    const frame_rules rules = file.rules_at(address);
    if (!rules) break;
    Dwarf_Addr start = 0;
    dwarf_frame_info(rules.get(), &start, nullptr, nullptr);
    if (is_first_row) return start;
    is_first_row = follows_first_push(rules.get());
    address = start - 1;
  }
  return std::nullopt;
}

std::uint64_t pushed_bytes(Dwarf_Frame* rules) {
  std::uint64_t bytes = 0;
  for (const unsigned number : callee_saved_registers) {
    Dwarf_Op room[3];
    Dwarf_Op* place = nullptr;
    std::size_t count = 0;
    if (dwarf_frame_register(rules, number, room, &place, &count) == 0 && count > 0) bytes += 8;
  }
  return bytes;
}

std::uint64_t reserved_bytes(std::string_view code) {
  const std::size_t with_byte = code.find(subtract_byte_from_sp);
  const std::size_t with_word = code.find(subtract_word_from_sp);
  if (with_byte < with_word)
    return operand<std::uint8_t>(code.substr(with_byte + subtract_byte_from_sp.size()));
  if (with_word < with_byte)
    return operand<std::uint32_t>(code.substr(with_word + subtract_word_from_sp.size()));
  return 0;
}

bool is_plt_entry(std::string_view code) {
  for (const std::string_view prefix : {endbr64, bnd_prefix})
    if (code.starts_with(prefix)) code.remove_prefix(prefix.size());
  return code.starts_with(jump_through_pointer);
}

struct row {
  Dwarf_Addr start = 0;
  Dwarf_Addr end = 0;
};

std::optional<row> row_at(code_file& file, std::uint64_t address) {
  const frame_rules rules = file.rules_at(address);
  if (!rules) return std::nullopt;
  row found;
  dwarf_frame_info(rules.get(), &found.start, &found.end, nullptr);
  return found;
}

// Too far if no padding parts it from the next function.
std::optional<std::uint64_t> end_of_function(code_file& file, std::uint64_t address) {
  for (int count = 0; count < most_rows_in_a_function; ++count) {
    const std::optional<row> next = row_at(file, address);
    if (!next) return count == 0 ? std::nullopt : std::optional(address);
    address = next->end;
  }
  return std::nullopt;
}

// Most instructions are not told from their operands, so it may find a jump that is none.
bool may_jump_out(code_file& file, std::uint64_t begin, std::uint64_t end) {
  const auto starts_another = [&](std::uint64_t target) {
    const std::optional<row> there =
        target >= begin && target < end ? std::nullopt : row_at(file, target);
    return there && (there->start == target || is_plt_entry(file.bytes(target, 8)));
  };
  const std::string_view code = file.bytes(begin, end - begin);
  for (std::size_t at = 0; at + 1 < code.size(); ++at) {
    const auto operation = static_cast<std::uint8_t>(code[at]);
    const std::string_view rest = code.substr(at + 1);
    // The operand of a call backwards ends in FF.
    if (code[at] == direct_call[0] && row_at(file, begin + at + 5 + operand<std::int32_t>(rest))) {
      at += 4;
      continue;
    }
    // JMP is FF /4, EB or E9, and a conditional one 7x or 0F 8x.
    if (operation == 0xff && (rest[0] & 0x38) == 0x20) return true;
    const bool is_short = operation == 0xeb || (operation & 0xf0) == 0x70;
    const bool is_near = operation == 0xe9 || (operation & 0xf0) == 0x80;
    if (is_short && starts_another(begin + at + 2 + operand<std::int8_t>(rest))) return true;
    if (is_near && starts_another(begin + at + 5 + operand<std::int32_t>(rest))) return true;
  }
  return false;
}

}  // namespace

std::optional<prologue> prologue_of(code_file& file, std::uint64_t address) {
  const std::optional<std::uint64_t> function = function_around(file, address);
  if (!function) return std::nullopt;
  const std::string_view code =
      file.bytes(*function, std::min<std::uint64_t>(address - *function, longest_prologue_bytes));
  return prologue{*function, pushed_bytes(file.rules_at(address).get()) + reserved_bytes(code)};
}

std::optional<call> call_before(const code_file& file, std::uint64_t return_address) {
  if (const std::string_view code = file.bytes(return_address - 5, 5);
      code.starts_with(direct_call)) {
    const std::uint64_t target = return_address + operand<std::int32_t>(code.substr(1));
    const std::string_view callee = file.bytes(target, 8);
    if (is_plt_entry(callee)) return call{};
    if (!callee.empty()) return call{target};
  }
  // An indirect call is FF /2, in one of these lengths.
  for (const std::size_t length : {2, 3, 4, 6, 7}) {
    const std::string_view code = file.bytes(return_address - length, length);
    if (code.starts_with('\xff') && (code[1] & 0x38) == 0x10) return call{};
  }
  return std::nullopt;
}

bool may_lead_to(code_file& file, std::uint64_t target, std::uint64_t address) {
  const std::optional<std::uint64_t> end = end_of_function(file, target);
  return !end || (address >= target && address < *end) || may_jump_out(file, target, *end);
}

}  // namespace evloom::cli::x86
