#include "evloom/streams/any_stream.hpp"

namespace evloom::detail {
namespace {

template <class T, class... Arguments>
task<result<T>> refuse(void*, Arguments...) {
  return failing_task<T>(errc::closed);
}

}  // namespace

constinit const stream_functions closed_stream_functions{
    .read_some = refuse<std::size_t, mutable_buffer>,
    .until_readable = refuse<void>,
    .write_some = refuse<std::size_t, const_buffer>,
    .write_all = refuse<void, const_buffer, std::size_t*>,
    .flush = refuse<void>,
    .finish_writing = refuse<void>,
    .plain = [](void*) noexcept -> byte_stream* { return nullptr; },
    .release = [](void*) noexcept {},
};

}  // namespace evloom::detail
