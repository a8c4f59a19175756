/* One loop is both ends of many loopback connections that talk, close and reconnect, while it takes
 * signals and forks children. Every byte is checked, and memory and descriptors must stay flat.
 * SOAK_CONNECTIONS (9000), SOAK_SECONDS (600) and SOAK_SEED (1) set the run. */
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdint.h>

#include "kit/case.h"

enum { sample_count = 20, longest_message = 256 * 1024 };

/* Both directions carry the same stream, so the server echoes by counting. */
typedef struct endpoint {
  ev_io io;
  uint64_t owed, sent, received;
  struct connection* connection;
} endpoint;

typedef struct connection {
  endpoint client, server;
  ev_timer next_message, stalled;
  unsigned salt;
  bool closing;
} connection;

static struct ev_loop* loop;
static connection* connections;
static int connection_count, open_sockets, listener;
static double seconds, pause_between_messages;
static bool ending;
static struct {
  uint64_t ordered, sent, received, connections, signals_sent, signals_seen, forks, exits;
} total;

static long setting(const char* name, long otherwise) {
  const char* text = getenv(name);
  char* end = NULL;
  const long value = text ? strtol(text, &end, 0) : otherwise;
  if (value <= 0 || (end && *end)) finish(verdict_setup, "%s must be a positive number", name);
  return value;
}

/* ---- Connections ---- */

static unsigned char byte_at(const endpoint* self, uint64_t position) {
  return ((position + self->connection->salt) * 0x9e3779b97f4a7c15) >> 56;
}

static void transmit(endpoint* self) {
  unsigned char bytes[16384];
  while (self->sent < self->owed) {
    const size_t size = fmin(self->owed - self->sent, sizeof bytes);
    for (size_t i = 0; i < size; i++) bytes[i] = byte_at(self, self->sent + i);
    const ssize_t count = write(self->io.fd, bytes, size);
    if (count < 0 && errno == EAGAIN) break;
    NEED(count > 0);
    self->sent += count;
    total.sent += count;
  }
  const int events = EV_READ | (self->sent < self->owed ? EV_WRITE : 0);
  if (events == self->io.events) return;
  ev_io_stop(loop, &self->io);
  ev_io_modify(&self->io, events);
  ev_io_start(loop, &self->io);
}

static void open_connection(connection* self);

static void close_endpoint(endpoint* self) {
  connection* both = self->connection;
  CHECK(both->closing && self->sent == self->owed && self->received == self->owed);
  /* Programs do this in either order. */
  if (both->salt & 1) ev_io_stop(loop, &self->io);
  close(self->io.fd);
  ev_io_stop(loop, &self->io);
  open_sockets--;
  if (self == &both->server) return;
  ev_timer_stop(loop, &both->stalled);
  if (!ending) open_connection(both);
}

static void on_socket(struct ev_loop* unused, ev_io* watcher, int revents) {
  endpoint* self = (endpoint*)watcher;
  connection* both = self->connection;
  CHECK(!(revents & EV_ERROR));
  if (revents & EV_READ) {
    unsigned char bytes[16384];
    const ssize_t count = read(watcher->fd, bytes, sizeof bytes);
    /* EAGAIN here would mean a stale event. */
    CHECK(count >= 0);
    if (count == 0) {
      close_endpoint(self);
      return;
    }
    for (ssize_t i = 0; i < count; i++) CHECK(bytes[i] == byte_at(self, self->received++));
    total.received += count;
    if (self == &both->server) self->owed += count;
    ev_timer_again(loop, &both->stalled);
  }
  transmit(self);
}

static void on_next_message(struct ev_loop* unused, ev_timer* timer, int revents) {
  connection* self = timer->data;
  endpoint* client = &self->client;
  if ((ending || random() % 16 == 0) && client->received == client->owed) {
    self->closing = true;
    NEED(!shutdown(client->io.fd, SHUT_WR));
    return;
  }
  if (!ending) {
    const long size = 1 + random() % (random() % 512 ? 256 : longest_message);
    client->owed += size;
    total.ordered += size;
    transmit(client);
  }
  ev_timer_set(timer, (ending ? 0.1 : 2 * pause_between_messages) * drand48(), 0.);
  ev_timer_start(loop, timer);
}

static void on_stalled(struct ev_loop* unused, ev_timer* timer, int revents) {
  DONE(false, "a connection has stalled, so an event was lost");
}

static void open_endpoint(endpoint* self, connection* both, int fd) {
  /* A small buffer makes long messages wait for writability. */
  NEED(fd >= 0 && !fcntl(fd, F_SETFL, O_NONBLOCK) &&
       !setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &(int){32768}, sizeof(int)) &&
       !setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)));
  *self = (endpoint){.connection = both};
  ev_io_init(&self->io, on_socket, fd, EV_READ);
  ev_io_start(loop, &self->io);
  open_sockets++;
}

static void open_connection(connection* self) {
  struct sockaddr_in address;
  const int client = socket(AF_INET, SOCK_STREAM, 0);
  NEED(!getsockname(listener, (struct sockaddr*)&address, &(socklen_t){sizeof address}) &&
       !connect(client, (struct sockaddr*)&address, sizeof address));
  *self = (connection){.salt = random()};
  open_endpoint(&self->client, self, client);
  open_endpoint(&self->server, self, accept(listener, NULL, NULL));
  ev_timer_init(&self->next_message, on_next_message, pause_between_messages * drand48(), 0.);
  self->next_message.data = self;
  ev_timer_start(loop, &self->next_message);
  ev_timer_init(&self->stalled, on_stalled, 0., 30. + 4 * pause_between_messages);
  ev_timer_again(loop, &self->stalled);
  total.connections++;
}

/* ---- Signals and children ---- */

static ev_periodic ticker;
static ev_signal signal_watcher;
static ev_child child_watcher;
static ev_timer sampler;

static void on_signal(struct ev_loop* unused, ev_signal* watcher, int revents) {
  CHECK(++total.signals_seen == total.signals_sent);
}

static void on_child(struct ev_loop* unused, ev_child* watcher, int revents) {
  CHECK_EQ(watcher->rstatus, W_EXITCODE(10 + total.exits++ % 100, 0));
  ev_child_stop(loop, watcher);
}

/* The child holds duplicates of all the sockets for a while, and uses the loop as its own. */
static void be_a_worker(void) {
  if (total.forks % 2) ev_loop_fork(loop);
  for (connection* each = connections; each < connections + connection_count; each++) {
    ev_io_stop(loop, &each->client.io);
    ev_io_stop(loop, &each->server.io);
    ev_timer_stop(loop, &each->next_message);
  }
  ev_periodic_stop(loop, &ticker);
  ev_timer_stop(loop, &sampler);
  ev_signal_stop(loop, &signal_watcher);
  if (total.forks % 3) run_for(loop, 0.05);
  ev_loop_destroy(loop);
  _exit(10 + total.forks % 100);
}

static void on_tick(struct ev_loop* unused, ev_periodic* periodic, int revents) {
  if (total.signals_seen == total.signals_sent) {
    total.signals_sent++;
    NEED(!kill(getpid(), SIGUSR1));
  }
  static double next_fork;
  if (ev_is_active(&child_watcher) || ev_now(loop) < next_fork) return;
  next_fork = ev_now(loop) + pause_between_messages / 5;
  const pid_t child = fork_child();
  if (child == 0) be_a_worker();
  total.forks++;
  ev_child_init(&child_watcher, on_child, child, 0);
  ev_child_start(loop, &child_watcher);
}

/* ---- Measuring ---- */

typedef struct usage {
  long heap_bytes, resident_bytes, other_fds;
} usage;

/* The peaks of the run's first half and of its second. */
static usage peaks[2];
static int samples;

static long resident_bytes(void) {
  char text[128] = {0};
  const int file = open("/proc/self/statm", O_RDONLY);
  NEED(file >= 0 && read(file, text, sizeof text - 1) > 0 && !close(file));
  return strtol(strchr(text, ' '), NULL, 10) * sysconf(_SC_PAGESIZE);
}

static void on_sample(struct ev_loop* unused, ev_timer* timer, int revents) {
  usage* peak = &peaks[samples++ >= sample_count / 2];
  peak->heap_bytes = fmax(peak->heap_bytes, heap.live_bytes);
  peak->resident_bytes = fmax(peak->resident_bytes, resident_bytes());
  peak->other_fds = fmax(peak->other_fds, count_fds() - open_sockets);
  ev_verify(loop);
  if (samples < sample_count) return;
  ending = true;
  ev_timer_stop(loop, &sampler);
  ev_periodic_stop(loop, &ticker);
}

static void expect_flat_usage(void) {
  /* In a short run, the first stall that makes every connection ready at once may come late, and so
   * may the first need for the two descriptors that the loop opens lazily. */
  const bool is_long = seconds >= 60;
  CHECK(peaks[1].heap_bytes <= peaks[0].heap_bytes * 1.1 + (is_long ? 0 : 192 * connection_count));
  CHECK(peaks[1].other_fds <= peaks[0].other_fds + (is_long ? 0 : 2));
  if (is_long) CHECK(peaks[1].resident_bytes <= peaks[0].resident_bytes * 1.1);
}

FAULT(soak, server, once) {
  const long seed = setting("SOAK_SEED", 1);
  connection_count = setting("SOAK_CONNECTIONS", 9000);
  seconds = setting("SOAK_SECONDS", 600);
  pause_between_messages = fmin(seconds / 6, 10.);
  note("seed %ld", seed);
  srandom(seed);
  srand48(seed);
  need_fds(2 * connection_count + 32);
  alarm(2 * seconds + 60);

  const struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {0}};
  listener = socket(AF_INET, SOCK_STREAM, 0);
  NEED(!bind(listener, (const struct sockaddr*)&address, sizeof address) && !listen(listener, 8));
  const int fds = count_fds();
  use_metered_heap();
  NEED((loop = ev_default_loop(0)) &&
       (connections = calloc(connection_count, sizeof *connections)));
  for (int i = 0; i < connection_count; i++) open_connection(&connections[i]);
  ev_now_update(loop);
  ev_periodic_init(&ticker, on_tick, 0., 0.02, NULL);
  ev_periodic_start(loop, &ticker);
  ev_timer_init(&sampler, on_sample, seconds / sample_count, seconds / sample_count);
  ev_timer_start(loop, &sampler);
  ev_signal_init(&signal_watcher, on_signal, SIGUSR1);
  ev_signal_start(loop, &signal_watcher);
  ev_unref(loop);

  ev_run(loop, 0);
  ev_run(loop, EVRUN_NOWAIT);

  CHECK(total.sent == 2 * total.ordered && total.received == total.sent);
  CHECK(total.signals_seen == total.signals_sent && total.exits == total.forks);
  CHECK_EQ(evx_last_errno(loop), 0);
  expect_flat_usage();
  ev_loop_destroy(loop);
  CHECK_EQ(heap.live_blocks, 0);
  CHECK_EQ(count_fds(), fds);
  DONE(total.ordered && total.signals_seen && total.exits,
       "%.0f bytes on %.0f connections, %.0f signals, %.0f children; peaks of the two halves: "
       "loop's heap %ld and %ld, resident %ld and %ld, other descriptors %ld and %ld",
       (double)total.received, (double)total.connections, (double)total.signals_seen,
       (double)total.exits, peaks[0].heap_bytes, peaks[1].heap_bytes, peaks[0].resident_bytes,
       peaks[1].resident_bytes, peaks[0].other_fds, peaks[1].other_fds);
}
