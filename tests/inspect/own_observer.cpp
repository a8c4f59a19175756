// Stalls in a C++ method, then takes the loop's observer for itself.
#include <evx.h>
#include <unistd.h>

namespace shop {

struct till {
  static void count_coins(struct ev_loop*, ev_timer*, int) { usleep(30000); }
};

}  // namespace shop

int main() {
  struct ev_loop* loop = ev_loop_new(0);
  ev_timer timer;
  ev_timer_init(&timer, shop::till::count_coins, 0, 0);
  ev_timer_start(loop, &timer);
  ev_run(loop, 0);

  evx_observer observer{};
  observer.size = sizeof observer;
  evx_set_observer(loop, &observer, nullptr);
  const int references = ev_run(loop, 0);
  ev_loop_destroy(loop);
  return references;
}
