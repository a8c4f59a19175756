// Streams and listeners for the libraries that report readiness and leave the I/O to the program.
#pragma once

#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>

#include "adapter.hpp"

namespace bench {

template <class Loop, class Readiness>
class readiness_listener {
 public:
  template <auto OnConnection, class Owner>
  void open(Loop& loop, Owner* owner, int fd) {
    owner_ = owner;
    fd_ = fd;
    watcher_.template open<&readiness_listener::accept_all<OnConnection, Owner>>(loop, this, fd);
    watcher_.start_reading(loop);
  }
  int accepted() const { return accepted_; }

 private:
  template <auto OnConnection, class Owner>
  void accept_all() {
    while ((accepted_ = accept4(fd_, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC)) >= 0) {
      call<OnConnection, Owner>(owner_);
    }
    if (errno != EAGAIN) checked(-1, "accept4");
  }

  Readiness watcher_;
  void* owner_ = nullptr;
  int fd_ = -1;
  int accepted_ = -1;
};

template <class Loop, class Readiness>
class readiness_stream {
 public:
  template <auto OnData, class Owner>
  void open(Loop& loop, Owner* owner, int fd) {
    owner_ = owner;
    fd_ = fd;
    watcher_.template open<&readiness_stream::receive<OnData, Owner>>(loop, this, fd);
    watcher_.start_reading(loop);
  }
  template <auto OnData, class Owner>
  void accept(Loop& loop, Owner* owner, readiness_listener<Loop, Readiness>& from) {
    open<OnData>(loop, owner, from.accepted());
  }
  void send(std::size_t bytes) { send_all(fd_, bytes); }
  template <class Owner>
  void close_and_delete(Loop& loop, Owner* owner) {
    watcher_.close(loop);
    ::close(fd_);
    delete owner;
  }

 private:
  template <auto OnData, class Owner>
  void receive() {
    const ssize_t count = recv(fd_, scratch, sizeof scratch, 0);
    require(count > 0, "a stream was reported readable, but had no data");
    call<OnData, Owner>(owner_, static_cast<std::size_t>(count));
  }

  Readiness watcher_;
  void* owner_ = nullptr;
  int fd_ = -1;
};

}  // namespace bench
