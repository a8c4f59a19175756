#include "cli/unwind.hpp"

#include <dwarf.h>

#include <algorithm>
#include <span>

#include "cli/mappings.hpp"
#include "cli/x86_code.hpp"

namespace evloom::cli {
namespace {

using value = std::optional<std::uint64_t>;

constexpr std::size_t most_frames = 256;

#ifdef __aarch64__
constexpr bool is_x86 = false;
// Pointer authentication signs a return address in its upper bits.
constexpr std::uint64_t address_mask = (std::uint64_t{1} << 48) - 1;
#else
constexpr bool is_x86 = true;
constexpr std::uint64_t address_mask = UINT64_MAX;
#endif

struct frame {
  register_set registers;
  // Its program counter is a return address, which may already belong to the next line or function.
  bool is_calling = false;

  std::uint64_t instruction() const { return *registers[pc_register] - is_calling; }
};

value word_at(const thread_sample& sample, value address) {
  std::uint64_t word = 0;
  if (!address || sample.stack.size() < sizeof word) return std::nullopt;
  const std::uint64_t offset = *address - *sample.registers[sp_register];
  if (offset > sample.stack.size() - sizeof word) return std::nullopt;
  std::memcpy(&word, sample.stack.data() + offset, sizeof word);
  return word;
}

value register_plus(const frame& callee, std::uint64_t number, std::uint64_t offset) {
  if (number > pc_register || !callee.registers[number]) return std::nullopt;
  return *callee.registers[number] + offset;
}

value combine(unsigned operation, value left, value right) {
  if (!left || !right) return std::nullopt;
  if (operation == DW_OP_plus) return *left + *right;
  if (operation == DW_OP_and) return *left & *right;
  if (operation == DW_OP_ge) return *left >= *right;
  if (operation == DW_OP_shl && *right < 64) return *left << *right;
  return std::nullopt;
}

// Knows the operations that compilers, PLTs and signal frames use in call frame information.
value evaluate(std::span<const Dwarf_Op> expression, const thread_sample& sample,
               const frame& callee, value frame_address) {
  std::vector<value> stack;
  const auto pop = [&] {
    value top;
    if (!stack.empty()) top = stack.back(), stack.pop_back();
    return top;
  };
  for (const Dwarf_Op& step : expression) {
    const unsigned operation = step.atom;
    if (operation >= DW_OP_lit0 && operation <= DW_OP_lit31) {
      stack.emplace_back(operation - DW_OP_lit0);
    } else if (operation >= DW_OP_breg0 && operation <= DW_OP_breg31) {
      stack.push_back(register_plus(callee, operation - DW_OP_breg0, step.number));
    } else if (operation == DW_OP_bregx || operation == DW_OP_regx) {
      stack.push_back(
          register_plus(callee, step.number, operation == DW_OP_bregx ? step.number2 : 0));
    } else if (operation == DW_OP_call_frame_cfa) {
      stack.push_back(frame_address);
    } else if (operation == DW_OP_deref) {
      stack.push_back(word_at(sample, pop()));
    } else if (operation == DW_OP_plus_uconst) {
      stack.push_back(combine(DW_OP_plus, pop(), step.number));
    } else if (operation != DW_OP_stack_value) {
      const value right = pop();
      stack.push_back(combine(operation, pop(), right));
    }
  }
  return pop();
}

}  // namespace

class unwinder::walk {
 public:
  walk(unwinder& owner, const thread_sample& sample)
      : owner_(owner), sample_(sample), mappings_(parse_mappings(sample.maps)) {}

  call_chain run() {
    trail found = follow({sample_.registers});
    while (is_x86 && !found.complete && !found.frames.back().registers[frame_pointer]) {
      const std::optional<trail> rest = search_for_caller(found.frames.back());
      if (!rest) break;
      found.frames.insert(found.frames.end(), rest->frames.begin() + 1, rest->frames.end());
      found.complete = rest->complete;
    }
    call_chain chain{{}, found.complete};
    for (const frame& each : found.frames) {
      const place at = locate(each.instruction());
      chain.frames.push_back(at.file
                                 ? file_position{at.file->path(), at.file->build_id(), at.address}
                                 : file_position{"", 0, at.address});
    }
    return chain;
  }

 private:
  static constexpr unsigned frame_pointer = x86::frame_pointer_register;

  struct place {
    code_file* file;
    std::uint64_t address;
  };

  struct trail {
    std::vector<frame> frames;
    bool complete = false;
  };

  place locate(std::uint64_t address) {
    const mapping* around = mapping_at(mappings_, address);
    if (!around || !around->executable || around->path.empty()) return {nullptr, address};
    code_file& file = owner_.file(around->path);
    const std::uint64_t file_offset = address - around->start + around->file_offset;
    return {&file, file.address_of(file_offset).value_or(file_offset)};
  }

  trail follow(const frame& innermost) {
    trail found{{innermost}};
    while (found.frames.size() < most_frames) {
      const std::optional<frame> caller = caller_of(found.frames.back(), found.complete);
      if (!caller) break;
      found.frames.push_back(*caller);
    }
    return found;
  }

  std::optional<frame> caller_of(const frame& callee, bool& is_outermost) {
    const place at = locate(callee.instruction());
    if (!at.file) return std::nullopt;
    const frame_rules rules = at.file->rules_at(at.address);
    Dwarf_Op* expression = nullptr;
    std::size_t count = 0;
    if (!rules || dwarf_frame_cfa(rules.get(), &expression, &count) != 0) return std::nullopt;
    const value frame_address = evaluate({expression, count}, sample_, callee, std::nullopt);
    bool is_signal_frame = false;
    const auto return_register =
        static_cast<unsigned>(dwarf_frame_info(rules.get(), nullptr, nullptr, &is_signal_frame));
    if (!frame_address || return_register > pc_register) return std::nullopt;

    frame caller{callee.registers, !is_signal_frame};
    for (unsigned number = 0; number <= pc_register; ++number) {
      Dwarf_Op room[3];
      if (dwarf_frame_register(rules.get(), number, room, &expression, &count) != 0) continue;
      // No operations mean "undefined" if they are somewhere, and "unchanged" if they are null.
      if (count == 0 && expression && number == return_register) is_outermost = true;
      if (count == 0) continue;
      const value result = evaluate({expression, count}, sample_, callee, frame_address);
      const unsigned last = expression[count - 1].atom;
      const bool is_address = last != DW_OP_stack_value && last != DW_OP_regx;
      caller.registers[number] = is_address ? word_at(sample_, result) : result;
    }
    const value return_address = caller.registers[return_register];
    if (is_outermost || !return_address) return std::nullopt;
    caller.registers[sp_register] = frame_address;
    caller.registers[pc_register] = *return_address & address_mask;
    return caller;
  }

  // Whether each frame's call can have led to the frame within it, as those of leftovers seldom
  // can.
  bool is_coherent(const std::vector<frame>& frames) {
    const auto is_impossible = [&](const frame& callee, const frame& caller) {
      const place from = locate(*caller.registers[pc_register]);
      const place to = locate(callee.instruction());
      if (!caller.is_calling || !from.file) return false;
      const std::optional<x86::call> call = x86::call_before(*from.file, from.address);
      return call && call->target &&
             !x86::may_lead_to(*from.file, *call->target, to.file == from.file ? to.address : 0);
    };
    return std::ranges::adjacent_find(frames, is_impossible) == frames.end();
  }

  // A sleeping thread's frame pointer is unknown unless a callee has saved it. It points just below
  // the return address, at the distance that the prologue shows unless the function uses alloca.
  // Further up, a word counts only if it can be no leftover from an earlier call.
  std::optional<trail> search_for_caller(frame lost) {
    const place at = locate(lost.instruction());
    const std::optional<x86::prologue> start =
        at.file ? x86::prologue_of(*at.file, at.address) : std::nullopt;
    if (!start) return std::nullopt;
    const auto is_same_function = [&](const frame& other) {
      const place there = locate(other.instruction());
      if (!there.file || there.file != at.file) return false;
      const std::optional<x86::prologue> its = x86::prologue_of(*there.file, there.address);
      return its && its->function == start->function;
    };

    const std::uint64_t expected = *lost.registers[sp_register] + start->frame_bytes;
    for (std::uint64_t slot = expected; const value word = word_at(sample_, slot + 8); slot += 8) {
      const place from = locate(*word);
      if (!from.file) continue;
      const std::optional<x86::call> call = x86::call_before(*from.file, from.address);
      const bool calls_it = call && from.file == at.file && call->target == start->function;
      const bool may_call_it = call && !call->target;
      // Tail calls and signal handlers have return addresses that are neither.
      if (slot != expected && !calls_it && !may_call_it) continue;

      lost.registers[frame_pointer] = slot;
      trail rest = follow(lost);
      if (rest.frames.size() < 2) continue;
      if (slot == expected && calls_it) return rest;
      if (!rest.complete && rest.frames.size() < most_frames) continue;
      if (!is_coherent(rest.frames)) continue;
      if (slot == expected || calls_it ||
          std::none_of(rest.frames.begin() + 1, rest.frames.end(), is_same_function))
        return rest;
    }
    return std::nullopt;
  }

  unwinder& owner_;
  const thread_sample& sample_;
  std::vector<mapping> mappings_;
};

code_file& unwinder::file(const std::string& mapped_path) {
  return files_.try_emplace(mapped_path, mapped_path, pid_).first->second;
}

call_chain unwinder::unwind(const thread_sample& sample) {
  return sample.registers[pc_register] ? walk(*this, sample).run() : call_chain{};
}

}  // namespace evloom::cli
