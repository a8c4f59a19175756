#include "cli/symbols.hpp"

#include <cxxabi.h>
#include <dwarf.h>
#include <elfutils/libdwfl.h>
#include <fcntl.h>

#include <cinttypes>
#include <cstdlib>
#include <optional>

#include "cli/descriptor.hpp"
#include "cli/text.hpp"
#include "cxx/task/outline.hpp"

namespace evloom::cli {
namespace {

constexpr Dwfl_Callbacks finders = {dwfl_build_id_find_elf, dwfl_standard_find_debuginfo,
                                    dwfl_offline_section_address, nullptr};

constexpr std::string_view anonymous = "(anonymous namespace)::";

std::string without_parameters(std::string name) {
  if (!name.ends_with(')')) return name;
  int depth = 0;
  for (std::size_t i = name.size(); i-- > 0;) {
    depth += name[i] == ')' ? 1 : name[i] == '(' ? -1 : 0;
    if (depth == 0) return name.substr(0, i);
  }
  return name;
}

std::string readable(const char* symbol) {
  char* demangled = std::string_view(symbol).starts_with("_Z")
                        ? abi::__cxa_demangle(symbol, nullptr, nullptr, nullptr)
                        : nullptr;
  std::string name = without_parameters(demangled ? demangled : symbol);
  std::free(demangled);
  for (const std::string_view noise : {std::string_view("void "), anonymous})
    if (name.starts_with(noise)) name.erase(0, noise.size());
  // gcc numbers a C function's static variables.
  if (const std::size_t dot = name.find_last_not_of("0123456789");
      dot != std::string::npos && name[dot] == '.')
    name.erase(dot);
  return name;
}

// ev++.h calls a method or function through an adapter, which has it as a template argument.
std::string adapted_function(const std::string& name) {
  const std::size_t reference = std::min(name.find("<&"), name.find(" &"));
  if (!name.starts_with("ev::") || reference == std::string::npos) return "";
  std::string_view rest = std::string_view(name).substr(reference + 2);
  if (rest.starts_with('(') && !rest.starts_with(anonymous)) rest.remove_prefix(1);
  if (rest.starts_with(anonymous)) rest.remove_prefix(anonymous.size());
  int depth = 0;
  for (std::size_t i = 0; i < rest.size(); ++i) {
    if (depth == 0 && (rest[i] == '>' || rest[i] == '(')) return std::string(rest.substr(0, i));
    depth += rest[i] == '<' ? 1 : rest[i] == '>' ? -1 : 0;
  }
  return "";
}

template <class Predicate>
std::optional<Dwarf_Die> find_function(Dwarf_Die* unit, Predicate matches) {
  std::optional<Dwarf_Die> found;
  auto visit = [&](Dwarf_Die* function) {
    if (matches(function)) found = *function;
    return found ? DWARF_CB_ABORT : DWARF_CB_OK;
  };
  dwarf_getfuncs(
      unit,
      [](Dwarf_Die* function, void* context) -> int {
        return (*static_cast<decltype(visit)*>(context))(function);
      },
      &visit, 0);
  return found;
}

// g++ gives no linkage name to what has internal linkage, so there the last word must do.
bool is_named(Dwarf_Die* function, const std::string& name) {
  const char* last_word = dwarf_diename(function);
  if (!last_word || !("::" + name).ends_with("::" + std::string(last_word))) return false;
  Dwarf_Attribute attribute;
  const char* symbol =
      dwarf_formstring(dwarf_attr_integrate(function, DW_AT_linkage_name, &attribute));
  return !symbol || readable(symbol) == name;
}

// dwarf_decl_file in libdw 0.188 takes file 0 to mean none, but in DWARF 5 it is the main source.
const char* declaring_file(Dwarf_Die& function) {
  Dwarf_Attribute attribute;
  Dwarf_Word index = 0;
  Dwarf_Die unit;
  Dwarf_Files* files = nullptr;
  if (dwarf_formudata(dwarf_attr_integrate(&function, DW_AT_decl_file, &attribute), &index) != 0 ||
      !dwarf_cu_die(attribute.cu, &unit, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr) ||
      dwarf_getsrcfiles(&unit, &files, nullptr) != 0)
    return nullptr;
  return dwarf_filesrc(files, index, nullptr, nullptr);
}

bool take_declaration(std::optional<Dwarf_Die> function, function_name& found) {
  const char* file = function ? declaring_file(*function) : nullptr;
  if (!file || dwarf_decl_line(&*function, &found.line) != 0) return false;
  found.file = file;
  return true;
}

void take_row(Dwarf_Die* unit, Dwarf_Addr address, function_name& found) {
  Dwarf_Line* row = dwarf_getsrc_die(unit, address);
  const char* file = dwarf_linesrc(row, nullptr, nullptr);
  if (file && dwarf_lineno(row, &found.line) == 0) found.file = file;
}

// The name in the source for a part that a compiler has split off, such as a coroutine's body.
std::string whole_function(const char* symbol) {
  const std::string_view text = symbol;
  // g++ names a coroutine's body after a frame type that has a dot in it.
  const std::size_t frame_type = text.rfind(".Frame");
  const std::size_t suffix = text.find('.', frame_type == text.npos ? 1 : frame_type + 1);
  std::string name = readable(std::string(text.substr(0, suffix)).c_str());
  if (name.ends_with(") const")) name = without_parameters(name.erase(name.rfind(' ')));
  return name.substr(0, name.find('@'));
}

std::string name_of_inlined(Dwarf_Die& call) {
  Dwarf_Attribute attribute;
  if (const char* symbol =
          dwarf_formstring(dwarf_attr_integrate(&call, DW_AT_linkage_name, &attribute)))
    return whole_function(symbol);
  const char* name = dwarf_diename(&call);
  return name ? name : "?";
}

void take_call_site(Dwarf_Die* unit, Dwarf_Die& call, function_name& caller) {
  Dwarf_Attribute attribute;
  Dwarf_Word index = 0;
  Dwarf_Word line = 0;
  Dwarf_Files* files = nullptr;
  if (dwarf_formudata(dwarf_attr(&call, DW_AT_call_file, &attribute), &index) != 0 ||
      dwarf_formudata(dwarf_attr(&call, DW_AT_call_line, &attribute), &line) != 0 ||
      dwarf_getsrcfiles(unit, &files, nullptr) != 0)
    return;
  if (const char* file = dwarf_filesrc(files, index, nullptr, nullptr)) caller.file = file;
  caller.line = static_cast<int>(line);
}

// Outermost first. A lambda's code is described inside a function that does not hold its address,
// where dwarf_getscopes does not look.
bool find_inlined_calls(Dwarf_Die* scope, Dwarf_Addr address, std::vector<Dwarf_Die>& calls) {
  Dwarf_Die child;
  for (int end = dwarf_child(scope, &child); end == 0; end = dwarf_siblingof(&child, &child)) {
    const bool holds_address = dwarf_haspc(&child, address) > 0;
    if (holds_address && dwarf_tag(&child) == DW_TAG_inlined_subroutine) calls.push_back(child);
    if (find_inlined_calls(&child, address, calls) || holds_address) return true;
  }
  return false;
}

file_position locate(const inspect::loop_slot& slot, std::uint64_t address) {
  const auto count = std::min<std::uint64_t>(slot.loop.module_count.get(), inspect::max_modules);
  for (std::uint64_t i = 0; i < count; ++i) {
    const inspect::module_record& module = slot.modules[i];
    if (module.start <= address && address < module.end)
      return {text_of(module.path), module.build_id, address - module.bias};
  }
  return {"", 0, address};
}

}  // namespace

class symbols::object_file {
 public:
  // A file that was rebuilt or upgraded would give wrong names. /proc keeps the executable's own.
  object_file(const std::string& path, std::uint64_t build_id, pid_t pid) : path_(path) {
    if (!load(path, build_id) && build_id != 0) load(format("/proc/%d/exe", pid), build_id);
  }

  const function_name& function(std::uint64_t offset) {
    const auto [entry, is_new] = functions_.try_emplace(offset);
    function_name& found = entry->second;
    if (!is_new) return found;
    found.module = path_;
    found.name = symbol_at(offset);
    if (found.name.empty()) found.name = nameless(offset);
    if (std::string adapted = adapted_function(found.name); !adapted.empty()) {
      found.name = std::move(adapted);
      find_source_by_name(found);
    } else {
      find_source(offset, found);
    }
    return found;
  }

  const std::vector<function_name>& lines(std::uint64_t offset) {
    std::vector<function_name>& found = lines_[offset];
    if (!found.empty()) return found;
    GElf_Off inside = 0;
    const char* symbol = symbol_around(offset, inside);
    found.push_back({symbol ? whole_function(symbol) : nameless(offset), "", 0, path_});

    Dwarf_Addr bias = 0;
    Dwarf_Die* unit = unit_at(offset, bias);
    if (!unit) return found;
    std::vector<Dwarf_Die> calls;
    find_inlined_calls(unit, offset - bias, calls);
    for (Dwarf_Die& call : calls) {
      take_call_site(unit, call, found.back());
      found.push_back({name_of_inlined(call), "", 0, path_});
    }
    take_row(unit, offset - bias, found.back());
    std::reverse(found.begin(), found.end());
    return found;
  }

  std::string symbol_at(std::uint64_t offset) {
    GElf_Off inside = 0;
    const char* name = symbol_around(offset, inside);
    if (!name) return "";
    return readable(name) + (inside != 0 ? format("+0x%" PRIx64, inside) : "");
  }

 private:
  // libdw falls back on the nearest earlier symbol, which in a stripped file is somebody else's.
  const char* symbol_around(std::uint64_t offset, GElf_Off& inside) {
    GElf_Sym symbol{};
    const char* name =
        dwfl_module_addrinfo(module_, offset, &inside, &symbol, nullptr, nullptr, nullptr);
    return inside == 0 || inside < symbol.st_size ? name : nullptr;
  }

  std::string nameless(std::uint64_t offset) const {
    return (path_.empty() ? "" : file_name(path_) + '+') + format("0x%" PRIx64, offset);
  }

  bool load(const std::string& source, std::uint64_t build_id) {
    descriptor file(open(source.c_str(), O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
    dwfl_.reset(dwfl_begin(&finders));
    if (!file || !dwfl_) return false;
    Dwfl_Module* module =
        dwfl_report_elf(dwfl_.get(), path_.c_str(), path_.c_str(), file.get(), 0, true);
    dwfl_report_end(dwfl_.get(), nullptr, nullptr);
    if (!module) return false;
    file.release();

    const unsigned char* bytes = nullptr;
    GElf_Addr address = 0;
    const int size = dwfl_module_build_id(module, &bytes, &address);
    if (build_id == 0 || (size > 0 && inspect::short_build_id(bytes, size) == build_id))
      module_ = module;
    return module_ != nullptr;
  }

  // Units are searched in turn because clang writes no .debug_aranges.
  Dwarf_Die* unit_at(std::uint64_t offset, Dwarf_Addr& bias) {
    Dwarf_Die* unit = dwfl_module_nextcu(module_, nullptr, &bias);
    while (unit && dwarf_haspc(unit, offset - bias) <= 0)
      unit = dwfl_module_nextcu(module_, unit, &bias);
    return unit;
  }

  void find_source(std::uint64_t offset, function_name& found) {
    Dwarf_Addr bias = 0;
    Dwarf_Die* unit = unit_at(offset, bias);
    if (!unit) return;
    const auto holds_address = [&](Dwarf_Die* die) { return dwarf_haspc(die, offset - bias) > 0; };
    if (take_declaration(find_function(unit, holds_address), found)) return;

    // g++ declares no line for a lambda. The line table is only second best, as at a function's
    // first address it may also have rows for inlined code and for the end of the function before.
    take_row(unit, offset - bias, found);
  }

  void find_source_by_name(function_name& found) {
    const auto has_name = [&](Dwarf_Die* die) { return is_named(die, found.name); };
    Dwarf_Addr bias = 0;
    for (Dwarf_Die* unit = nullptr; (unit = dwfl_module_nextcu(module_, unit, &bias));)
      if (take_declaration(find_function(unit, has_name), found)) return;
  }

  std::string path_;
  std::unique_ptr<Dwfl, void (*)(Dwfl*)> dwfl_{nullptr, dwfl_end};
  Dwfl_Module* module_ = nullptr;
  std::map<std::uint64_t, function_name> functions_;
  std::map<std::uint64_t, std::vector<function_name>> lines_;
};

std::string function_name::place() const {
  return file.empty() ? "" : file + ':' + std::to_string(line);
}

// libdw would otherwise fetch from these servers, and a report would wait for the network.
symbols::symbols() { unsetenv("DEBUGINFOD_URLS"); }

symbols::~symbols() = default;

symbols::object_file& symbols::file_at(const std::string& path, std::uint64_t build_id, pid_t pid) {
  std::unique_ptr<object_file>& file = files_[{path, build_id}];
  if (!file) file = std::make_unique<object_file>(path, build_id, pid);
  return *file;
}

const function_name& symbols::function(const inspect::loop_slot& slot, std::uint64_t address) {
  const file_position found = locate(slot, address);
  const function_name& from_file =
      file_at(found.path, found.build_id, slot.loop.pid).function(found.offset);
  if (const auto known = tasks_.find(&from_file); known != tasks_.end()) return known->second;
  for (const inspect::function_record& each : slot.loop.functions) {
    if (each.address.get() != address || each.text == 0) continue;
    const std::string name = text_at(slot.texts, each.text);
    function_name task{outline::function_text(name),
                       text_at(slot.texts, each.text + name.size() + 1), each.line,
                       from_file.module};
    // g++ tells the program a coroutine's last line.
    if (file_name(from_file.file) == file_name(task.file)) {
      task.file = from_file.file;
      task.line = from_file.line;
    }
    return tasks_[&from_file] = std::move(task);
  }
  return from_file;
}

const std::vector<function_name>& symbols::lines(const inspect::loop_slot& slot,
                                                 std::uint64_t address) {
  return lines(locate(slot, address), slot.loop.pid);
}

const std::vector<function_name>& symbols::lines(const file_position& position, pid_t pid) {
  return file_at(position.path, position.build_id, pid).lines(position.offset);
}

std::string symbols::variable(const inspect::loop_slot& slot, std::uint64_t address) {
  const file_position found = locate(slot, address);
  if (found.path.empty()) return "";
  return file_at(found.path, found.build_id, slot.loop.pid).symbol_at(found.offset);
}

}  // namespace evloom::cli
