// Checks that a stream keeps the laws that stream.hpp states. It needs no test framework.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "evloom/streams/any_stream.hpp"
#include "evloom/time.hpp"

namespace evloom::stream_laws {

enum class law {
  // Bytes arrive once each and in order, and the counts are true.
  delivery,
  // A cancelled read consumed nothing that a later read will not give.
  cancelled_read,
  // A cancelled write_some wrote nothing.
  cancelled_write,
  // Bytes are held back only until flush.
  flush,
  // After finish_writing the peer reads every byte, and then errc::end_of_stream each time.
  ending,
};

struct violation {
  law broken;
  // For a person: the law, what was seen, and the seed.
  std::string message;
};

struct options {
  std::uint64_t seed = 1;
  // Bytes that have not come after this long count as lost.
  duration patience = std::chrono::seconds(10);
};

// Sends a few megabytes into `writer` and reads them from `reader`, its other end, with pauses and
// cancellations. At last it finishes `writer`. Gives the first violation, if there is one.
EVLOOM_API task<std::optional<violation>> check(streams::any_stream writer,
                                                streams::any_stream reader, options settings = {});

}  // namespace evloom::stream_laws
