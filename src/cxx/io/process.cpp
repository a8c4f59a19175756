#include "evloom/process.hpp"

#include "io/paths.hpp"

namespace evloom {
namespace {

bool any_has_nul(const std::vector<std::string>& strings) noexcept {
  return std::any_of(strings.begin(), strings.end(), detail::has_nul);
}

bool is_valid(const std::vector<std::string>& arguments, const process_options& options) noexcept {
  if (arguments.empty() || any_has_nul(arguments) || detail::has_nul(options.directory))
    return false;
  if (options.environment && any_has_nul(*options.environment)) return false;
  return options.input != stdio::output && options.output != stdio::output;
}

}  // namespace

result<process> process::spawn(const std::vector<std::string>& arguments,
                               const process_options& options) {
  if (!is_valid(arguments, options)) return std::errc::invalid_argument;
  detail::child_pipes pipes;
  const result<detail::child_state*> child =
      detail::current_world().spawn(arguments, options, pipes);
  if (!child) return child.error();
  process made;
  made.child_ = *child;
  made.input_ = std::move(pipes[0]);
  made.output_ = std::move(pipes[1]);
  made.error_ = std::move(pipes[2]);
  return made;
}

process::process(process&& other) noexcept
    : child_(std::exchange(other.child_, nullptr)),
      input_(std::move(other.input_)),
      output_(std::move(other.output_)),
      error_(std::move(other.error_)) {}

process& process::operator=(process&& other) noexcept {
  process taken(std::move(other));
  std::swap(child_, taken.child_);
  std::swap(input_, taken.input_);
  std::swap(output_, taken.output_);
  std::swap(error_, taken.error_);
  return *this;
}

process::~process() {
  if (child_ == nullptr) return;
  // This fails only for a child that has changed its user, which is then waited for.
  (void)child_->send(SIGKILL);
  child_->release();
}

task<result<exit_status>> process::wait() {
  if (child_ == nullptr) co_return errc::closed;
  co_return co_await child_->wait();
}

result<void> process::kill(int signal) noexcept {
  if (child_ == nullptr) return errc::closed;
  return child_->send(signal);
}

pid_t process::id() const noexcept { return child_ != nullptr ? child_->id() : -1; }

}  // namespace evloom
