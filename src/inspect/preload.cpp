// The observer's entry: joins the session when the library is loaded, and hooks every new loop.
#include <fcntl.h>
#include <pthread.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <new>

#include "inspect/library.hpp"
#include "inspect/registry.hpp"
#include "inspect/shifted_clocks.hpp"

// These define EV_NONE as a macro, so they come after ev.h.
#include <sys/auxv.h>

#include "inspect/link_maps.hpp"

namespace evloom::inspect {
namespace {

session* shared;
// A copy, since programs overwrite their environment to set their title.
char session_path[64];
std::atomic<std::uint64_t> loops_shuffled;
std::atomic<const library*> offered_functions;
thread_local bool awaiting_hooks;

observed_loop& observed(void* context) { return *static_cast<observed_loop*>(context); }

void before_wait(void* context, struct ev_loop*, int may_block) {
  observed_loop& self = observed(context);
  note_loop_thread();
  self.record.attach();
  self.record.before_wait(may_block != 0, __builtin_frame_address(0));
  self.used_here.store(true, std::memory_order_relaxed);
  if (!shared->options.virtual_time) return;
  virtual_time::set_in_callback(self, false);
  if (may_block) virtual_time::before_wait(self);
}

void after_wait(void* context, struct ev_loop*) {
  observed_loop& self = observed(context);
  self.record.after_wait();
  if (shared->options.virtual_time) virtual_time::after_wait(self);
}

void before_callback(void* context, struct ev_loop*, const evx_watcher_info* info, int) {
  observed_loop& self = observed(context);
  self.in_own_callback = info->watcher == &self.wake_up;
  if (self.in_own_callback) return;
  if (shared->options.virtual_time) virtual_time::set_in_callback(self, true);
  self.record.attach();
  self.record.before_callback(*info, __builtin_frame_address(0));
}

void after_callback(void* context, struct ev_loop*) {
  observed_loop& self = observed(context);
  if (self.in_own_callback) {
    self.in_own_callback = false;
    return;
  }
  self.record.after_callback();
  if (shared->options.virtual_time) virtual_time::set_in_callback(self, false);
}

void destroyed(void* context, struct ev_loop*) {
  observed_loop& self = observed(context);
  all_loops().remove(self);
  self.record.detach();
  std::free(&self);
}

void replaced(void* context, struct ev_loop* loop) {
  observed_loop& self = observed(context);
  all_loops().remove(self);
  if (ev_is_active(&self.wake_up)) libev.ref(loop);
  libev.async_stop(loop, &self.wake_up);
  self.record.detach();
  std::free(&self);
  complain("has set an observer of its own on a loop, which evloom no longer sees");
}

constexpr evx_observer observer = {sizeof(evx_observer), before_wait, after_wait, before_callback,
                                   after_callback,       destroyed,   replaced};

void on_wake_up(struct ev_loop*, ev_async* wake_up, int) {
  const int saved_errno = errno;
  observed(wake_up->data).record.answer_viewer(wake_up);
  errno = saved_errno;
}

// Call it on the thread that has created a loop, at any time afterwards.
void check_that_hooks_ran() {
  static std::atomic<bool> said;
  if (awaiting_hooks && !said.exchange(true))
    complain("has set creation hooks of its own, so evloom does not see its new loops");
}

unsigned choose_flags(void*, unsigned flags) {
  awaiting_hooks = false;
  const unsigned backend = shared->options.backend;
  return backend != 0 ? (flags & ~unsigned{EVBACKEND_MASK}) | backend : flags;
}

void created(void*, struct ev_loop* loop) {
  if (shared->options.shuffle)
    libev.shuffle(loop, shared->options.shuffle_seed + (loops_shuffled++ << 32));

  void* memory = std::malloc(sizeof(observed_loop));
  if (!memory) return complain("has no memory to observe a new loop");
  observed_loop& self = *new (memory) observed_loop(*shared, loop);
  ev_async_init(&self.wake_up, on_wake_up);
  self.wake_up.data = &self;
  libev.async_start(loop, &self.wake_up);
  if (ev_is_active(&self.wake_up)) libev.unref(loop);
  self.record.attach();
  libev.set_observer(loop, &observer, &self);
  all_loops().add(self);
}

void created_out_of_reach(void*, struct ev_loop*) {
  static std::atomic<bool> said;
  if (!said.exchange(true))
    complain(
        "is not observed, and evloom's options do not apply to it: it was started as another "
        "user, is short of address space, or the monitor is gone");
}

constexpr evx_creation_hooks hooks = {sizeof(evx_creation_hooks), choose_flags, created};
constexpr evx_creation_hooks out_of_reach_hooks = {sizeof(evx_creation_hooks), nullptr,
                                                   created_out_of_reach};

// The mapping keeps the open file alive, and with it the lock, through every fork. That is how the
// monitor knows that someone is left, while the program has no descriptor of ours to close.
session* join_session(const char* path) {
  char target[sizeof session_link_prefix] = {};
  if (readlink(path, target, sizeof target - 1) < 0 ||
      std::strcmp(target, session_link_prefix) != 0)
    return nullptr;
  const int fd = open(path, O_RDWR | O_CLOEXEC);
  if (fd < 0) return nullptr;
  struct stat status {};
  void* memory = MAP_FAILED;
  if (flock(fd, LOCK_SH) == 0 && fstat(fd, &status) == 0 &&
      static_cast<std::size_t>(status.st_size) >= sizeof(session))
    memory = mmap(nullptr, status.st_size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  close(fd);
  if (memory == MAP_FAILED) return nullptr;
  madvise(memory, status.st_size, MADV_DONTDUMP);
  auto* joined = static_cast<session*>(memory);
  if (joined->magic == session_magic) return joined;
  munmap(memory, status.st_size);
  return nullptr;
}

// An exec keeps the process id, so the monitor cannot see that the earlier program's loops ended.
void close_slots_from_before_exec() {
  const pid_t self = getpid();
  for (loop_slot& slot : shared->used_slots()) {
    slot_state expected = slot_state::live;
    if (slot.state == expected && slot.loop.pid == self)
      slot.state.compare_exchange_strong(expected, slot_state::closed);
  }
}

// The C library has no environment before its own constructor has run, nor after clearenv.
void find_session_path_at_exec() {
  std::FILE* file = getauxval(AT_SECURE) ? nullptr : std::fopen("/proc/self/environ", "re");
  if (!file) return;
  constexpr std::size_t name_length = sizeof session_variable - 1;
  char* entry = nullptr;
  for (std::size_t room = 0; getdelim(&entry, &room, '\0', file) > 0;) {
    if (std::strncmp(entry, session_variable, name_length) == 0 && entry[name_length] == '=')
      std::snprintf(session_path, sizeof session_path, "%s", entry + name_length + 1);
  }
  std::free(entry);
  std::fclose(file);
}

// Yama lets only a process's ancestors read its stack, and one other that it names. A child does
// not inherit the name. Without Yama the call fails, and is not needed.
void let_monitor_read_stacks() {
  const int saved_errno = errno;
  prctl(PR_SET_PTRACER, shared->monitor_pid);
  errno = saved_errno;
}

void join() {
  if (evloom_read_real_clock) read_clock = evloom_read_real_clock;
  if (const char* path = secure_getenv(session_variable)) {
    std::snprintf(session_path, sizeof session_path, "%s", path);
  } else {
    find_session_path_at_exec();
  }
  shared = join_session(session_path);
  if (!shared) return;
  shared->program_started = true;
  if (readlink("/proc/self/exe", executable_path, sizeof executable_path - 1) < 0)
    executable_path[0] = '\0';
  if (is_in_first_namespace()) close_slots_from_before_exec();
  start_registry(*shared);
  if (shared->options.stall_ns == 0) return;
  let_monitor_read_stacks();
  pthread_atfork(nullptr, nullptr, let_monitor_read_stacks);
}

void join_once() {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, join);
}

void hook_library() {
  libev = *offered_functions;
  if (shared && shared->options.virtual_time) virtual_time::start(shared->options);
  if (session_path[0]) libev.set_creation_hooks(shared ? &hooks : &out_of_reach_hooks, nullptr);
}

[[gnu::constructor]] void on_load() {
  const int saved_errno = errno;
  join_once();
  if (shared && !load_library()) shared->library_linked = true;
  errno = saved_errno;
}

// Whoever waits for the program should find the monitor's last words already printed.
[[gnu::destructor]] void on_unload() {
  if (!shared) return;
  check_that_hooks_ran();
  visit_loops_unless_locked([](observed_loop& each) { each.record.process_exiting(); });
  if (getpid() != shared->program_pid || !is_in_first_namespace()) return;
  shared->program_exiting = true;
  const bool may_have_words = shared->options.stall_ns != 0 || shared->loops_created == 0;
  if (may_have_words && (access(session_path, F_OK) == 0 || errno != ENOENT)) shared->flush();
}

}  // namespace

void evloom_observe(const library& functions, bool creating_a_loop) {
  const int saved_errno = errno;
  join_once();
  offered_functions = &functions;
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, hook_library);
  if (shared && creating_a_loop) {
    shared->loop_attempted = true;
    check_that_hooks_ran();
    awaiting_hooks = true;
  }
  errno = saved_errno;
}

}  // namespace evloom::inspect
