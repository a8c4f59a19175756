// Making streams of pipes and of the program's own descriptors.
#include "evloom/stream.hpp"

#include "io/requests.hpp"

namespace evloom {
namespace {

result<byte_stream> standard_stream(int number) noexcept {
  return detail::own<byte_stream>(detail::current_world().duplicate_standard(number));
}

}  // namespace

result<byte_stream> byte_stream::adopt(int descriptor) noexcept {
  return detail::own<byte_stream>(detail::current_world().adopt_stream(descriptor));
}

result<pipe_ends> make_pipe() noexcept {
  const detail::opened_pair ends = detail::current_world().open_pipe();
  if (!ends) return ends.error();
  return pipe_ends{byte_stream((*ends)[0]), byte_stream((*ends)[1])};
}

result<byte_stream> standard_input() noexcept { return standard_stream(0); }
result<byte_stream> standard_output() noexcept { return standard_stream(1); }
result<byte_stream> standard_error() noexcept { return standard_stream(2); }

}  // namespace evloom
