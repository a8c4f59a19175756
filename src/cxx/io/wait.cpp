#include "evloom/wait.hpp"

#include "world/seam.hpp"

namespace evloom {

using detail::current_world;

task<result<void>> wait_readable(int descriptor) {
  co_return co_await current_world().wait_for_descriptor(descriptor, EV_READ);
}

task<result<void>> wait_writable(int descriptor) {
  co_return co_await current_world().wait_for_descriptor(descriptor, EV_WRITE);
}

task<> wait_signal(int number) {
  const result<void> caught = co_await current_world().wait_for_signal(number);
  if (!caught) caught.value("cannot wait for signal " + std::to_string(number));
}

task<result<void>> wait_file_change(std::string path) {
  if (path.empty() || path.find('\0') != std::string::npos) co_return std::errc::invalid_argument;
  co_return co_await current_world().wait_for_change(path);
}

}  // namespace evloom
