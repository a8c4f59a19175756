// What the two kernel models share. Each queue or port is a real epoll descriptor, so it can be
// polled, duplicated and closed like the real thing, and it watches real descriptors.
//
// A call that the manual says fails, fails in that way. A call that the manual forbids, or that the
// model does not implement, aborts the test, so that a backend cannot swallow the error.
#pragma once

#include <sys/epoll.h>
#include <sys/stat.h>

#include <ctime>
#include <memory>
#include <mutex>
#include <vector>

namespace evloom::model {

// For tests that steer the models or ask what they saw.
struct controls {
  // The next kevent call applies its changes, and then fails with EINTR if it could have blocked.
  bool interrupt_next_kevent = false;
  // kqueue fails with EMFILE.
  bool refuse_queues = false;
  // port_getn fails with this value although it returns events. Normally the model takes turns
  // between success, ETIME and EINTR.
  int port_getn_error = -1;
  // The most associations that a port takes, like the resource control process.max-port-events.
  size_t port_limit = 65536;
  // As on macOS (poll_nocancel). Creating a queue sets it, and creating a port clears it.
  bool poll_refuses_devices = false;
  unsigned kevent_calls = 0;
  unsigned port_associate_calls = 0;
};
inline controls control;

class kernel_object {
 public:
  virtual ~kernel_object() = default;

  // Both kernels key interest by descriptor number, and drop it when that number is closed.
  virtual void descriptor_closed(int fd) = 0;
  virtual bool survives_fork() const = 0;
  // What fstat says of it, besides zeros.
  virtual mode_t file_type() const = 0;
  // Events that its epoll descriptor does not show: only a poll that begins now finds them.
  virtual bool has_silent_events() const { return false; }

  // Sets the epoll interest in `fd`, where 0 removes it. Returns 0 or an errno value.
  int watch(int fd, unsigned events) const;
  // Everything that is ready now.
  std::vector<epoll_event> ready(size_t most) const;
  // Waits without the lock until something is ready, and deducts the time from `remaining`.
  // Returns 0, ETIME or EINTR.
  int sleep(std::unique_lock<std::mutex>& lock, timespec* remaining) const;

  // A descriptor of this object, or -1 after the last close.
  int handle = -1;
  bool inherited = false;
};

// Held during every call into a model.
std::unique_lock<std::mutex> lock_kernel();

// Returns a descriptor for the object, without close-on-exec, or -1 and errno.
int install(std::shared_ptr<kernel_object> object);
std::shared_ptr<kernel_object> find_object(int fd);

bool is_open(int fd);
// Linux's own answers.
struct stat real_status(int fd);
int real_readiness(int fd, int events);
bool is_unnamed_pipe(int fd);
// Closes a descriptor of the model's own.
void close_unseen(int fd);
// Sets errno and returns -1.
int fail(int errnum);
void require(bool condition, const char* rule);
void require_valid(const timespec* timeout);

}  // namespace evloom::model
