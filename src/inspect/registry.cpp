#include "inspect/registry.hpp"

#include <pthread.h>

#include <csignal>

#include "inspect/library.hpp"
#include "inspect/link_maps.hpp"

namespace evloom::inspect {
namespace {

session* shared;
thread_local bool runs_loops;
// The C library that dlmopen loads gives out the same keys as the program's, for the same slots.
bool has_thread_end_key;
pthread_key_t thread_end_key;

// Guards the three variables below it, and each loop's time_share.
pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
observed_loop* loops;
int loop_threads;
bool waker_running;

void* wake_loops_for_viewers(void* rings_at_start) {
  pthread_setname_np(pthread_self(), "evloom");
  auto seen = static_cast<std::uint32_t>(reinterpret_cast<std::uintptr_t>(rings_at_start));
  for (;;) {
    shared->census_bell.wait(seen);
    const std::uint32_t rings = shared->census_bell.rings();
    const all_loops all;
    if (loop_threads == 0) {
      waker_running = false;
      return nullptr;
    }
    if (rings == seen) continue;
    seen = rings;
    for (observed_loop* each = all.first(); each; each = each->next) each->wake();
  }
}

// The thread inherits a full mask, so it never takes a signal that the program waits for.
bool start_waker() {
  sigset_t all_signals;
  sigset_t previous;
  sigfillset(&all_signals);
  pthread_sigmask(SIG_SETMASK, &all_signals, &previous);
  pthread_t thread;
  void* rings = reinterpret_cast<void*>(std::uintptr_t{shared->census_bell.rings()});
  const bool started = pthread_create(&thread, nullptr, wake_loops_for_viewers, rings) == 0;
  pthread_sigmask(SIG_SETMASK, &previous, nullptr);
  if (started) pthread_detach(thread);
  return started;
}

void loop_thread_ended(void*) {
  runs_loops = false;
  const all_loops all;
  if (--loop_threads == 0) shared->census_bell.ring();
}

void before_fork() {
  shared->forked = true;
  pthread_mutex_lock(&lock);
}

void after_fork_in_parent() { pthread_mutex_unlock(&lock); }

void after_fork_in_child() {
  loop_threads = 0;
  waker_running = false;
  runs_loops = false;
  if (has_thread_end_key) pthread_setspecific(thread_end_key, nullptr);
  for (observed_loop* each = loops; each; each = each->next) {
    each->record.disown();
    each->time.disown();
    each->used_here = false;
  }
  pthread_mutex_unlock(&lock);
}

}  // namespace

void observed_loop::wake() {
  if (!used_here) return;
  time.woken_by_us = true;
  libev.async_send(loop, &wake_up);
}

all_loops::all_loops() { pthread_mutex_lock(&lock); }
all_loops::~all_loops() { pthread_mutex_unlock(&lock); }

observed_loop* all_loops::first() const { return loops; }

void all_loops::add(observed_loop& loop) {
  loop.next = loops;
  loops = &loop;
}

void all_loops::remove(observed_loop& loop) {
  observed_loop** link = &loops;
  while (*link != &loop) link = &(*link)->next;
  *link = loop.next;
}

void visit_loops_unless_locked(void (*visit)(observed_loop&)) {
  if (pthread_mutex_trylock(&lock) != 0) return;
  for (observed_loop* each = loops; each; each = each->next) visit(*each);
  pthread_mutex_unlock(&lock);
}

void start_registry(session& session) {
  shared = &session;
  has_thread_end_key =
      is_in_first_namespace() && pthread_key_create(&thread_end_key, loop_thread_ended) == 0;
  pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}

void note_loop_thread() {
  if (runs_loops) return;
  runs_loops = true;
  if (has_thread_end_key) pthread_setspecific(thread_end_key, &thread_end_key);
  const all_loops all;
  ++loop_threads;
  if (!waker_running) waker_running = start_waker();
  if (!waker_running) complain("cannot start a thread, so its watchers cannot be listed");
}

}  // namespace evloom::inspect
