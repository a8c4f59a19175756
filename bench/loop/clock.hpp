#pragma once

namespace bench {

// Seconds on the real clocks, which freeze_time does not touch.
double real_time();
double cpu_time();

// From now on the libraries see time move only in skip_time, so minutes of timeouts can pass in a
// short run, in the same steps for every library. Reading a clock still costs what it did.
void freeze_time();
void skip_time(double seconds);

}  // namespace bench
