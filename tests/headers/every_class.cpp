// Instantiates every member of ev++.h. It is compiled as each version of C++.
#include <ev++.h>

#ifndef EVLOOM
#error "this <ev++.h> is not evloom's"
#endif

namespace {

template <class Watcher>
struct owner {
  static void function(Watcher&, int) {}
  void method(Watcher&, int) {}
  void bare_method() {}
  void operator()(Watcher&, int) {}

  explicit owner(ev::loop_ref loop) : watcher(loop) {
    watcher.template set<function>();
    watcher.template set<function>(this);
    watcher.template set<owner, &owner::method>(this);
    watcher.template set<owner, &owner::bare_method>(this);
    watcher.set(this);
    watcher.set(loop);
    watcher.set(EV_DEFAULT);
    watcher.start();
    watcher();
    watcher.feed_event(ev::READ | ev::ERROR);
    if (watcher.is_active() || watcher.is_pending() || ev_is_active(&watcher)) watcher.stop();
    ev_set_priority(&watcher, EV_MINPRI);
    watcher.loop.break_loop(ev::how_t::ALL);
  }

  Watcher watcher;
  Watcher on_default_loop;
};

struct waiter {
  static void function(int) {}
  static void bare_function() {}
  static void c_callback(int, void*) {}
  void method(int) {}
  void bare_method() {}
  void operator()(int) {}
};

void use_watchers(ev::loop_ref loop) {
  owner<ev::io> io(loop);
  io.watcher.set(0, ev::READ);
  io.watcher.set(ev::WRITE);
  io.watcher.start(0, ev::READ | ev::WRITE);
  ev_io_stop(loop, &io.watcher);

  owner<ev::timer> timer(loop);
  timer.watcher.set(1);
  timer.watcher.start(timer.watcher.remaining(), 2.);
  timer.watcher.again();

  owner<ev::periodic> periodic(loop);
  periodic.watcher.set(0., 60.);
  periodic.watcher.start(ev::now(loop));
  periodic.watcher.again();

  owner<ev::sig> sig(loop);
  sig.watcher.set(SIGINT);
  sig.watcher.start(SIGTERM);

  owner<ev::child> child(loop);
  child.watcher.set(0, 1);
  child.watcher.start(0);

  owner<ev::stat> stat(loop);
  stat.watcher.set("/", 1.);
  stat.watcher.start("/");
  stat.watcher.update();

  owner<ev::embed> embed(loop);
  embed.watcher.set_embed(loop);
  embed.watcher.start(loop);
  embed.watcher.sweep();

  owner<ev::async> async(loop);
  if (!async.watcher.async_pending()) async.watcher.send();

  owner<ev::idle>(loop).watcher.set();
  owner<ev::prepare>(loop).watcher.set();
  owner<ev::check>(loop).watcher.set();
  owner<ev::fork>(loop).watcher.set();
}

void use_loop(ev::loop_ref loop) {
  waiter object;
  loop.once(0, ev::READ, 1., waiter::c_callback);
  loop.once(0, ev::READ, 1., waiter::c_callback, &object);
  loop.once<waiter, &waiter::method>(0, ev::READ, 1., &object);
  loop.once<waiter, &waiter::bare_method>(0, ev::READ, 1., &object);
  loop.once(0, ev::READ, 1., &object);
  loop.once<waiter::function>(0, ev::READ, 1.);
  loop.once<waiter::bare_function>(0, ev::READ, 1.);
  loop.set_io_collect_interval(loop.now());
  loop.set_timeout_collect_interval(loop.iteration() + loop.depth() + loop.backend());
  loop.feed_fd_event(0, ev::READ);
  loop.feed_signal_event(SIGINT);
  loop.ref();
  loop.unref();
  loop.post_fork();
  loop.run();
  loop.run(ev::NOWAIT | ev::ONCE);
  loop.break_loop();
#if EV_COMPAT3
  loop.loop(ev::NONBLOCK | ev::ONESHOT);
  loop.unloop(ev::ONE);
#endif
}

void* reallocate(void* block, long) noexcept { return block; }
void on_syserr(const char*) {}

}  // namespace

int main() try {
  ev::set_allocator(reallocate);
  ev::set_syserr_cb(on_syserr);
  ev::default_loop main_loop;
  ev::dynamic_loop other(ev::NOENV | ev::POLL | ev::FORKCHECK);
  const ev::loop_ref current = ev::get_default_loop();
  struct ev_loop* raw = other;
  use_watchers(other);
  use_loop(main_loop);
  ev::delay(ev::tstamp(ev::version_major() + ev::version_minor()));
  const unsigned sets =
      ev::supported_backends() | ev::recommended_backends() | ev::embeddable_backends();
  return current == main_loop && current != other && current != raw && raw == other.raw_loop &&
         other == raw && current.is_default() && sets != 0;
} catch (const ev::bad_loop&) {
  return 1;
}
