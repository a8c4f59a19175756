// Making and closing descriptors, and refusing what only the real world has.
#include <unistd.h>

#include <csignal>

#include "evloom/watchers.hpp"
#include "sim/host/incarnation.hpp"

namespace evloom::detail::simulated {
namespace {

// Standard input is empty, and each line of output goes to the history.
class console final : public resource {
 public:
  explicit console(station& here) noexcept : here_(here) {}
  ~console() override {
    if (here_.is_on && !line_.empty()) here_.tell("prints: " + line_);
  }

  outcome read(mutable_buffer /*buffer*/) override { return 0; }

  outcome write(std::span<const const_buffer> parts, std::size_t skipped) override {
    const std::string text = joined(parts, skipped);
    for (const char letter : text) {
      if (letter == '\n') {
        here_.tell("prints: " + std::exchange(line_, {}));
      } else {
        line_.push_back(letter);
      }
    }
    return static_cast<outcome>(text.size());
  }

 private:
  station& here_;
  std::string line_;
};

}  // namespace

handle::handle(descriptor_state& owner, std::shared_ptr<host_world> home,
               std::shared_ptr<resource> opened_object) noexcept
    : state(owner), object(std::move(opened_object)), home_(std::move(home)) {
  object->add_waker(*this);
  home_->open_.add(*this);
}

void handle::close() noexcept {
  roster<waker, resource>::remove(*this);
  roster<handle, host_world>::remove(*this);
  roster<handle, host_engine>::remove(*this);
  object.reset();
}

void handle::wake() noexcept {
  if (home_->owner_ != nullptr && !state.idle()) {
    static_cast<host_engine*>(home_->owner_->io)->wake(*this);
  }
}

void host_world::cut_off() noexcept {
  owner_ = nullptr;
  accepted_.clear();
  while (!open_.empty()) open_.front().close();
}

station& host_world::kernel() const noexcept { return owner_->host().kernel; }

std::error_code host_world::refuse(std::string_view what) noexcept {
  return owner_ != nullptr ? owner_->refuse(what) : system_error_code(EIO);
}

opened host_world::own(std::shared_ptr<resource> object, medium kind) noexcept {
  return reach([&]() -> opened {
    last_number_ = last_number_ % INT_MAX + 1;
    auto state = std::make_unique<descriptor_state>(
        descriptor_state{.home = this, .number = last_number_, .kind = kind});
    state->extras = std::make_unique<handle>(*state, weak_from_this().lock(), std::move(object));
    return state.release();
  });
}

opened_pair host_world::own_pair(stream_socket::pair ends, medium kind) noexcept {
  const opened first = own(std::move(ends[0]), kind);
  const opened other = own(std::move(ends[1]), kind);
  if (first && other) return std::array{*first, *other};
  const descriptor survivor(first ? *first : other.value_or(nullptr));
  return std::errc::not_enough_memory;
}

opened host_world::adopt_stream(int number) noexcept {
  // The caller has given it away.
  ::close(number);
  return refuse("a real descriptor (adopt)");
}

opened host_world::adopt_socket(int number, medium /*kind*/) noexcept {
  return adopt_stream(number);
}

opened host_world::duplicate_standard(int /*number*/) noexcept {
  return reach([&] { return own(std::make_shared<console>(kernel()), medium::device); });
}

opened host_world::duplicate(const descriptor_state& original) noexcept {
  return own(handle::of(original).object, original.kind);
}

opened_pair host_world::open_pipe() noexcept {
  return reach([&] {
    return own_pair(stream_socket::make_pair(kernel(), stream_kind::pipe), medium::pipe);
  });
}

void host_world::close(descriptor_state& state) noexcept {
  state.number = -1;
  handle::of(state).close();
}

outcome host_world::read(descriptor_state& state, mutable_buffer buffer) noexcept {
  return reach([&] { return handle::of(state).object->read(buffer); });
}

outcome host_world::write(descriptor_state& state, std::span<const const_buffer> parts,
                          std::size_t skipped) noexcept {
  return reach([&] { return handle::of(state).object->write(parts, skipped); });
}

result<std::vector<inherited_descriptor>> host_world::take_inherited() {
  return std::vector<inherited_descriptor>();
}

result<child_state*> host_world::spawn(const std::vector<std::string>& arguments,
                                       const process_options& /*options*/, child_pipes& /*pipes*/) {
  return refuse("a process (process::spawn of " + arguments.front() + ')');
}

task<result<void>> host_world::wait_for_descriptor(int /*number*/, int events) {
  co_return refuse(events == EV_READ ? "a real descriptor (wait_readable)"
                                     : "a real descriptor (wait_writable)");
}

task<result<void>> host_world::wait_for_signal(int number) {
  if (number <= 0 || number >= NSIG || number == SIGKILL || number == SIGSTOP) {
    co_return system_error_code(EINVAL);
  }
  event caught;
  const signal_watcher watcher(loop::current(), number, [&caught] { caught.set(); });
  co_await caught.wait();
  co_return result<void>();
}

}  // namespace evloom::detail::simulated
