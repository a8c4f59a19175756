// Stalls in each kind of C++ callback, then takes the loop's observer for itself.
#include <ev++.h>
#include <evx.h>
#include <unistd.h>

namespace shop {

struct till {
  void count_coins(ev::timer&, int) { usleep(30000); }
  void lock_drawer() { usleep(31000); }
};

void sweep_floor(ev::timer&, int) { usleep(30000); }

}  // namespace shop

int main() {
  struct ev_loop* loop = EV_DEFAULT;
  shop::till till;
  ev::timer method(loop);
  method.set<shop::till, &shop::till::count_coins>(&till);
  method.start(0.0);
  ev::timer function(loop);
  function.set<shop::sweep_floor>();
  function.start(0.0);
  const auto lambda = [](int, void*) { usleep(30000); };
  ev_once(loop, -1, 0, 0, lambda, nullptr);
  ev::loop_ref(loop).once<shop::till, &shop::till::lock_drawer>(-1, 0, 0, &till);
  ev_run(loop, 0);

  evx_observer observer{};
  observer.size = sizeof observer;
  evx_set_observer(loop, &observer, nullptr);
  return ev_run(loop, 0);
}
