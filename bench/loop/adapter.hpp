// Each header in libraries/ gives one library the same thin, inlined shape in namespace bench::lib:
//
//   loop       run() until stop(); poll() is one iteration that does not block.
//   timer      start() a stopped one, stop(), or again(): move the deadline of one that runs.
//   readiness  Says when a descriptor can be read. close() leaves the descriptor open.
//   write_readiness  Joins a readiness, and says when its descriptor can be written.
//   stream     Reads a socket in the way that the library recommends, and passes on the count.
//   listener   Its owner calls stream::accept once for each connection that it announces.
//   wakeup     send() from any thread.
//   event      feed() from the loop's thread; loop::invoke_pending() runs it.
//
// `open<&Owner::method>(loop, owner)` binds a callback. An opened object must not move.
#pragma once

#include "support.hpp"

namespace bench {

// What a workload is going to do, so that each library can choose its best settings for it.
struct needs {
  bool other_threads = false;
  bool precise_timers = false;
  // Timers fall due through skip_time, which a kernel timer does not notice.
  bool expiry_in_frozen_time = false;
  double spin_seconds = 0;
};

template <auto Method, class Owner, class... Arguments>
void call(void* owner, Arguments... arguments) {
  (static_cast<Owner*>(owner)->*Method)(arguments...);
}

}  // namespace bench
