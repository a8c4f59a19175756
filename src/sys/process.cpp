#include "sys/process.hpp"

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>

#include "sys/clock.hpp"
#include "sys/platform.hpp"

namespace evloom::sys {
namespace {

process_page ordinary_page;
bool forks_wipe_page = false;
std::atomic<uint32_t> latest_epoch{0};
pthread_once_t set_up_once = PTHREAD_ONCE_INIT;

void wipe_page() {
  current_page->epoch = 0;
  current_page->locked = 0;
  current_page->signal_broadcasts = 0;
}

// MADV_WIPEONFORK also catches _Fork and raw clone calls. The fork handler covers kernels before
// 4.14, and emulators that accept the advice and ignore it.
void set_up() {
#if EVLOOM_HAVE_LINUX_CALLS && defined(MADV_WIPEONFORK)
  void* mapped = mmap(nullptr, sizeof(process_page), PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped != MAP_FAILED) {
    current_page = static_cast<process_page*>(mapped);
    forks_wipe_page = madvise(mapped, sizeof(process_page), MADV_WIPEONFORK) == 0;
  }
#endif
  if (pthread_atfork(nullptr, nullptr, wipe_page) == 0) forks_wipe_page = true;
}

uint32_t process_epoch() {
  std::atomic<uint32_t>& epoch = this_process().epoch;
  // The page's epoch then stays 0, which sends every check here.
  if (!forks_wipe_page) return static_cast<uint32_t>(getpid());
  uint32_t current = epoch.load();
  if (current != 0) return current;
  const uint32_t next = ++latest_epoch;
  return epoch.compare_exchange_strong(current, next) ? next : current;
}

}  // namespace

process_page* current_page = &ordinary_page;

process_page& this_process() {
  pthread_once(&set_up_once, set_up);
  return *current_page;
}

void process_stamp::renew() { epoch_ = process_epoch(); }

bool process_stamp::is_current() const { return epoch_ == process_epoch(); }

// Sleeping, unlike yielding, also lets a thread of lower priority run.
void back_off() {
  constexpr double pause_seconds = 20e-6;
  sleep_for(pause_seconds);
}

process_lock::process_lock() {
  while (this_process().locked.exchange(1, std::memory_order_acquire)) back_off();
}

process_lock::~process_lock() { current_page->locked.store(0, std::memory_order_release); }

const char* trusted_environment(const char* name) {
#if EVLOOM_ON_LINUX
  return secure_getenv(name);
#else
  return issetugid() ? nullptr : getenv(name);
#endif
}

}  // namespace evloom::sys
