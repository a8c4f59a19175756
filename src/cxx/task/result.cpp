#include "evloom/result.hpp"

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
      case errc::full: return "there is no room for it just now";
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
      case errc::no_value: return "a result was given neither a value nor an error";
      case errc::outside_directory: return "the path leads out of the directory";
      case errc::not_a_regular_file: return "not a regular file";
      case errc::missing_working_directory: return "the child's working directory does not exist";
    }
    return "unknown error";
  }

  std::error_condition default_error_condition(int code) const noexcept override {
    switch (static_cast<errc>(code)) {
      case errc::timed_out: return std::errc::timed_out;
      case errc::outside_directory:
      case errc::not_a_regular_file: return std::errc::permission_denied;
      case errc::missing_working_directory: return std::errc::no_such_file_or_directory;
      default: return {code, *this};
    }
  }
};

}  // namespace

const std::error_category& error_category() noexcept {
  static constinit library_category category;
  return category;
}

deadlock::~deadlock() = default;

void detail::result_status::throw_error(std::string_view context) const {
  if (context.empty()) throw std::system_error(error());
  throw std::system_error(error(), std::string(context));
}

}  // namespace evloom
