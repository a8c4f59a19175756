// The server behind a proxy. It shares the load's thread, so that the two need only one core.
#pragma once

#include <sys/epoll.h>
#include <sys/socket.h>

#include <cerrno>
#include <list>
#include <optional>

#include "exchange.hpp"
#include "link.hpp"
#include "support.hpp"

namespace bench {

class origin final : watched {
 public:
  origin(poller& loop, std::uint16_t port, std::size_t chunk_bytes)
      : loop_(loop), door_(listen_on(port)), chunk_bytes_(chunk_bytes) {
    loop.watch(EPOLL_CTL_ADD, door_, EPOLLIN, *this);
  }

 private:
  class session final : watched {
   public:
    session(origin& owner, int fd) : chunk_bytes_(owner.chunk_bytes_) {
      link_.emplace(owner.loop_, static_cast<watched&>(*this), fd);
    }

   private:
    void on_ready(std::uint32_t) override {
      if (unsent_.empty()) read_request();
      if (!unsent_.empty()) link_->send(unsent_, chunk_bytes_);
    }

    void read_request() {
      const std::span bytes(reinterpret_cast<char*>(&asked_), sizeof asked_);
      const auto received = link_->receive(bytes.subspan(filled_));
      if (!received) return link_.reset();
      filled_ = (filled_ + received->size()) % sizeof asked_;
      if (filled_ != 0 || received->empty()) return;
      require(std::size_t{asked_.offset} + asked_.size <= payload().size(), "a garbled request");
      unsent_ = payload().substr(asked_.offset, asked_.size);
    }

    std::size_t chunk_bytes_;
    std::optional<link> link_;
    origin_request asked_{};
    std::size_t filled_ = 0;
    std::string_view unsent_;
  };

  void on_ready(std::uint32_t) override {
    const int fd = accept4(door_, nullptr, nullptr, SOCK_NONBLOCK);
    if (fd >= 0 || errno != EAGAIN) sessions_.emplace_back(*this, checked(fd, "accept"));
  }

  poller& loop_;
  int door_;
  std::size_t chunk_bytes_;
  std::list<session> sessions_;
};

}  // namespace bench
