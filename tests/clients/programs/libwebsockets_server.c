#include <libwebsockets.h>
#include <signal.h>

static struct lws_context* context;
static volatile int stop;
static void on_signal(void* watcher, int signum) {
  (void)watcher, (void)signum;
  stop = 1;
  lws_context_destroy(context);
}
static void on_tick(lws_sorted_usec_list_t* timer) {
  static int ticks;
  fprintf(stderr, "tick %d\n", ticks);
  if (ticks++ < 10) lws_sul_schedule(context, 0, timer, on_tick, 200 * LWS_US_PER_MS);
}

int main(int argc, char** argv) {
  (void)argc;
  lws_set_log_level(LLL_ERR | LLL_WARN, NULL);
  struct lws_protocol_vhost_options type = {.name = "*", .value = "application/octet-stream"};
  struct lws_http_mount mount = {.mountpoint = "/",
                                 .mountpoint_len = 1,
                                 .origin = "www",
                                 .origin_protocol = LWSMPRO_FILE,
                                 .extra_mimetypes = &type};
  struct lws_context_creation_info info = {
      .iface = "127.0.0.1",
      .port = atoi(argv[1]),
      .mounts = &mount,
      .gid = -1,
      .uid = -1,
      .options = LWS_SERVER_OPTION_LIBEV | LWS_SERVER_OPTION_DISABLE_IPV6,
      .signal_cb = on_signal,
      .pcontext = &context};
  if (!(context = lws_create_context(&info))) return 1;
  static lws_sorted_usec_list_t timer;
  on_tick(&timer);
  while (!stop && lws_service(context, 0) >= 0) {
  }
  return !stop;
}
