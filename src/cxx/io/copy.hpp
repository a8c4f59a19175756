#pragma once

#include "evloom/stream.hpp"
#include "evloom/task.hpp"

namespace evloom::detail {

// One round of `copy`, from a source that is readable. Gives whether that was bulk data, or
// errc::end_of_stream. After an error or a cancellation, what it had read is lost.
task<result<bool>> copy_burst(byte_stream& from, byte_stream& to);

}  // namespace evloom::detail
