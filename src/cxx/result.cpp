#include "evloom/result.hpp"

#include <evx.h>

#include <array>

#include "scheduler.hpp"

namespace evloom {
namespace {

class library_category final : public std::error_category {
 public:
  const char* name() const noexcept override { return "evloom"; }

  std::string message(int code) const override {
    switch (static_cast<errc>(code)) {
      case errc::end_of_stream: return "end of stream";
      case errc::truncated: return "the stream ended in the middle of a record";
      case errc::too_long: return "longer than the reader's limit";
      case errc::closed: return "already closed";
      case errc::full: return "the channel is full";
      case errc::empty: return "the channel is empty";
      case errc::busy: return "another operation is in progress";
      case errc::missing_port: return "the port is missing: write HOST:PORT, or :PORT for any host";
      case errc::bad_port: return "the port is neither a number up to 65535 nor a known service";
      case errc::bad_host: return "the host is neither a valid IP address nor a valid name";
      case errc::missing_brackets: return "an IPv6 address needs brackets, as in [::1]:80";
      case errc::unexpected_scheme: return "this is a URL: write HOST:PORT or unix:PATH";
      case errc::bad_path: return "a Unix socket's path must have 1 to 107 bytes, and no NUL";
      case errc::not_numeric: return "a name needs the resolver: use resolve, not parse";
      case errc::host_not_found: return "the host name is unknown";
      case errc::resolver_failed: return "the name could not be looked up just now";
      case errc::timed_out: return "the time limit ran out";
    }
    return "unknown error";
  }

  std::error_condition default_error_condition(int code) const noexcept override {
    if (static_cast<errc>(code) == errc::timed_out) return std::errc::timed_out;
    return {code, *this};
  }
};

std::string describe(const std::vector<std::exception_ptr>& failures) {
  constexpr std::size_t most_quoted = 4;
  std::string text = std::to_string(failures.size()) + " failures";
  for (std::size_t index = 0; index < failures.size() && index < most_quoted; ++index) {
    text += index == 0 ? ": " : "; ";
    try {
      std::rethrow_exception(failures[index]);
    } catch (const std::exception& known) {
      text += known.what();
    } catch (...) {
      text += "unknown exception";
    }
  }
  return failures.size() > most_quoted ? text + "; and more" : text;
}

void flatten(const std::exception_ptr& failure, std::vector<std::exception_ptr>& into) {
  try {
    std::rethrow_exception(failure);
  } catch (const failure_group& group) {
    into.insert(into.end(), group.failures().begin(), group.failures().end());
  } catch (...) {
    into.push_back(failure);
  }
}

}  // namespace

const std::error_category& error_category() noexcept {
  static constinit library_category category;
  return category;
}

failure_group::failure_group(std::vector<std::exception_ptr> failures)
    : runtime_error(describe(failures)), failures_(std::move(failures)) {}

failure_group::~failure_group() = default;

deadlock::~deadlock() = default;

namespace detail {

void result_status::throw_error(std::string_view context) const {
  if (context.empty()) throw std::system_error(error());
  throw std::system_error(error(), std::string(context));
}

// A group grows in place. Copying it would take seconds when thousands of tasks fail together.
struct failure_merger {
  static void merge(std::exception_ptr& into, const std::exception_ptr& another) {
    try {
      std::rethrow_exception(into);
    } catch (failure_group& group) {
      if (another == into) return;
      flatten(another, group.failures_);
      static_cast<std::runtime_error&>(group) = std::runtime_error(describe(group.failures_));
    } catch (...) {
      std::vector<std::exception_ptr> all{into};
      flatten(another, all);
      into = std::make_exception_ptr(failure_group(std::move(all)));
    }
  }
};

void merge_failure(std::exception_ptr& into, std::exception_ptr another) noexcept {
  if (!into) {
    into = std::move(another);
    return;
  }
  try {
    failure_merger::merge(into, another);
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch)
    // Without memory for a group, the first failure stands for both.
  }
}

std::exception_ptr last_loop_error(struct ev_loop* loop) noexcept {
  std::array<char, 256> text{};
  evx_last_error(loop, text.data(), text.size());
  try {
    throw std::system_error(evx_last_errno(loop), std::system_category(), text.data());
  } catch (...) {
    return std::current_exception();
  }
}

}  // namespace detail
}  // namespace evloom
