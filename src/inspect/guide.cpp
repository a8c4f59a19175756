// Makes the loader choose evloom's libev.so.4 where LD_LIBRARY_PATH does not: against a DT_RPATH, a
// name with a slash, an LD_PRELOAD, or a wrapper that has replaced the path.
//
// Preloading the library everywhere would let its event_* functions displace libevent's. LD_AUDIT
// would keep programs with much static TLS from starting, such as those with ThreadSanitizer.
//
// The constructor runs before all others (-z initfirst), even the C library's and a sanitizer's. So
// it calls nothing that a sanitizer intercepts, string functions included (-fno-builtin).
#include <alloca.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <climits>

#include "inspect/link_maps.hpp"

namespace evloom::inspect {
namespace {

constexpr char preload_prefix[] = "LD_PRELOAD=";
// In LD_PRELOAD it ends what a restart has added. The loader skips empty entries.
constexpr char restart_mark[] = ": : :";

char our_libev[PATH_MAX + sizeof "libev.so.4"];

// What follows `start` in `text`, or null if it begins otherwise.
template <class Char>
Char* after(const char* start, Char* text) {
  while (*start && *start == *text) ++start, ++text;
  return *start ? nullptr : text;
}

// Returns the new end, where the terminator is.
char* append(char* end, const char* text) {
  while ((*end = *text++)) ++end;
  return end;
}

size_t length(const char* text) {
  const char* end = text;
  while (*end) ++end;
  return end - text;
}

const char* file_name(const char* path) {
  const char* name = path;
  for (; *path; ++path)
    if (*path == '/') name = path + 1;
  return name;
}

bool names(const link_map& object, int tag, const char* start) {
  ElfW(Addr) strings = 0;
  for (const ElfW(Dyn)* entry = object.l_ld; entry && entry->d_tag != DT_NULL; ++entry)
    if (entry->d_tag == DT_STRTAB) strings = entry->d_un.d_ptr;
  if (!strings) return false;
  // The loader relocates the address only where the dynamic section is writable.
  if (strings < object.l_addr) strings += object.l_addr;
  for (const ElfW(Dyn)* entry = object.l_ld; entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag == tag && after(start, reinterpret_cast<char*>(strings + entry->d_un.d_val)))
      return true;
  }
  return false;
}

const link_map* first_called(const char* soname) {
  const link_map* object = _r_debug.r_map;
  while (object && !names(*object, DT_SONAME, soname)) object = object->l_next;
  return object;
}

// Returns how many bytes there are, of which `room` are stored.
size_t read_command_line(char* bytes, size_t room) {
  const long fd = syscall(SYS_openat, AT_FDCWD, "/proc/self/cmdline", O_RDONLY | O_CLOEXEC);
  size_t size = 0;
  char block[1024];
  for (long count = 0; (count = syscall(SYS_read, fd, block, sizeof block)) > 0;) {
    for (long index = 0; index < count; ++index, ++size)
      if (size < room) bytes[size] = block[index];
  }
  syscall(SYS_close, fd);
  return size;
}

constexpr char running_file[] = "/proc/self/exe";

bool is_running_file(const char* path) {
  const auto identify = [](const char* file, struct statx& status) {
    return syscall(SYS_statx, AT_FDCWD, file, 0, STATX_INO, &status) == 0;
  };
  static struct statx named, running;
  return identify(path, named) && identify(running_file, running) &&
         named.stx_ino == running.stx_ino && named.stx_dev_major == running.stx_dev_major &&
         named.stx_dev_minor == running.stx_dev_minor;
}

// The process is called after it, so the name that was executed is best. But that may be a
// script's, and the file may have been replaced since, or have no name.
const char* executable_name() {
  const auto* executed = reinterpret_cast<const char*>(getauxval(AT_EXECFN));
  if (is_running_file(executed)) return executed;
  static char path[PATH_MAX];
  syscall(SYS_readlinkat, AT_FDCWD, running_file, path, sizeof path - 1);
  return is_running_file(path) ? path : running_file;
}

// main's arguments would lack the loader's own, if that was run as a command.
void execute_again(char** environment) {
  const size_t size = read_command_line(nullptr, 0);
  auto* bytes = static_cast<char*>(alloca(size + 1));
  if (size == 0 || read_command_line(bytes, size) != size) return;
  size_t count = 0;
  for (size_t index = 0; index < size; ++index) count += bytes[index] == '\0';
  auto** arguments = static_cast<char**>(alloca((count + 1) * sizeof(char*)));
  for (size_t index = 0; index < count; ++index, bytes += length(bytes) + 1)
    arguments[index] = bytes;
  arguments[count] = nullptr;
  syscall(SYS_execve, executable_name(), arguments, environment);
}

// Nothing of the program has run yet, so it can start again with our library preloaded. A libevent
// that came before the other libev must still come first.
void restart(const link_map& other_libev, char** environment, char*& preload) {
  const auto for_each_addition = [&](auto add) {
    for (const link_map* object = _r_debug.r_map; object != &other_libev; object = object->l_next)
      if (names(*object, DT_SONAME, "libevent")) add(object->l_name);
    add(our_libev);
  };
  size_t size = length(preload) + sizeof restart_mark;
  for_each_addition([&](const char* path) { size += length(path) + 1; });
  char* const original = preload;
  preload = static_cast<char*>(alloca(size));
  char* end = append(preload, preload_prefix);
  for_each_addition([&](const char* path) { end = append(append(end, ":"), path); });
  append(append(end, restart_mark), after(preload_prefix, original));
  execute_again(environment);
  preload = original;
}

// The program's children must not get the additions. Returns false if there were none.
bool undo_restart(char* value) {
  for (char* at = value; *at; ++at) {
    const char* original = after(restart_mark, at);
    if (!original) continue;
    append(value, original);
    return true;
  }
  return false;
}

[[gnu::constructor]] void on_load(int /*count*/, char** /*arguments*/, char** environment) {
  // Under two installations' commands, the inner one decides.
  const link_map* self = own_link_map();
  if (!self || self != first_called("libevloom-guide.so") || length(self->l_name) >= PATH_MAX)
    return;
  append(our_libev, self->l_name);
  append(our_libev + (file_name(our_libev) - our_libev), "libev.so.4");

  char** preload = nullptr;
  for (char** entry = environment; entry && *entry; ++entry)
    if (after(preload_prefix, *entry)) preload = entry;
  if (!preload || undo_restart(after(preload_prefix, *preload))) return;
  const link_map* libev = first_called("libev.so.4");
  if (!libev || names(*libev, DT_NEEDED, "libevloom-inspect.so")) return;
  const int saved_errno = errno;
  restart(*libev, environment, *preload);
  constexpr char complaint[] =
      "evloom: a process is not observed: it has loaded another libev, "
      "and cannot be executed again with evloom's\n";
  syscall(SYS_write, STDERR_FILENO, complaint, sizeof complaint - 1);
  errno = saved_errno;
}

}  // namespace

// dlopen finds its caller, whose RUNPATH, $ORIGIN and namespace it uses, by the return address. So
// the functions below must end in a jump (-O2), which not every architecture's ABI allows.
#if defined(__x86_64__) || defined(__aarch64__)
namespace {

[[gnu::noinline]] const char* redirect(const char* path) {
  const char* version = path && our_libev[0] ? after("libev.so", file_name(path)) : nullptr;
  if (!version || (*version && !after(".4", version))) return path;
  // A program that tries several places should hear of those that hold nothing.
  bool is_literal = file_name(path) != path;
  for (const char* at = path; *at; ++at) is_literal &= *at != '$';
  const bool exists = !is_literal || access(path, F_OK) == 0;
  return exists && access(our_libev, R_OK) == 0 ? our_libev : path;
}

template <class Function>
Function* next(const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

// Once ours is loaded, its SONAME satisfies a library that needs libev. The observer loads it too,
// but another library's constructor can come sooner.
[[gnu::noinline]] void load_our_libev() {
  static bool tried;
  if (!our_libev[0] || __atomic_load_n(&tried, __ATOMIC_ACQUIRE)) return;
  __atomic_store_n(&tried, true, __ATOMIC_RELEASE);
  next<decltype(dlopen)>("dlopen")(our_libev, RTLD_LAZY | RTLD_LOCAL);
}

}  // namespace

extern "C" [[gnu::visibility("default")]] void* dlopen(const char* path, int flags) noexcept {
  if (path && !(flags & RTLD_NOLOAD)) load_our_libev();
  return next<decltype(dlopen)>("dlopen")(redirect(path), flags);
}

extern "C" [[gnu::visibility("default")]] void* dlmopen(Lmid_t space, const char* path,
                                                        int flags) noexcept {
  return next<decltype(dlmopen)>("dlmopen")(space, redirect(path), flags);
}

#endif

}  // namespace evloom::inspect
