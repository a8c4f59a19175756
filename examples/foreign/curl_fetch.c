/* libcurl's multi interface, driven by evloom.
 *
 * usage: curl_fetch URL...
 *
 * Fetches all the URLs at once, and prints each one's status and size as it completes. libcurl says
 * which sockets and which timeout it needs; evloom says when they are ready. */
#include <curl/curl.h>
#include <ev.h>
#include <stdio.h>
#include <stdlib.h>

static struct ev_loop* loop;
static CURLM* multi;
static ev_timer timeout;
static int failures;

static void report_finished(void) {
  int queued = 0;
  for (CURLMsg* message; (message = curl_multi_info_read(multi, &queued));) {
    CURL* transfer = message->easy_handle;
    char* url = NULL;
    long status = 0;
    curl_off_t size = 0;
    curl_easy_getinfo(transfer, CURLINFO_PRIVATE, &url);
    curl_easy_getinfo(transfer, CURLINFO_RESPONSE_CODE, &status);
    curl_easy_getinfo(transfer, CURLINFO_SIZE_DOWNLOAD_T, &size);
    if (message->data.result == CURLE_OK) {
      printf("%ld %lld %s\n", status, (long long)size, url);
    } else {
      fprintf(stderr, "%s: %s\n", url, curl_easy_strerror(message->data.result));
      ++failures;
    }
    curl_multi_remove_handle(multi, transfer);
    curl_easy_cleanup(transfer);
  }
}

static void advance(curl_socket_t socket, int events) {
  int running = 0;
  const CURLMcode result = curl_multi_socket_action(multi, socket, events, &running);
  report_finished();
  if (result != CURLM_OK) {
    fprintf(stderr, "libcurl: %s\n", curl_multi_strerror(result));
    ++failures;
  }
  if (result != CURLM_OK || running == 0) ev_break(loop, EVBREAK_ALL);
}

static void on_socket(struct ev_loop* unused, ev_io* watcher, int revents) {
  (void)unused;
  advance(watcher->fd, (revents & EV_READ ? CURL_CSELECT_IN : 0) |
                           (revents & EV_WRITE ? CURL_CSELECT_OUT : 0) |
                           (revents & EV_ERROR ? CURL_CSELECT_ERR : 0));
}

static void on_timeout(struct ev_loop* unused, ev_timer* timer, int revents) {
  (void)unused, (void)timer, (void)revents;
  advance(CURL_SOCKET_TIMEOUT, 0);
}

/* libcurl keeps one pointer for each socket, which holds its watcher. */
static int watch_socket(CURL* transfer, curl_socket_t socket, int what, void* data, void* kept) {
  (void)transfer, (void)data;
  ev_io* watcher = kept;
  if (watcher) ev_io_stop(loop, watcher);
  if (what == CURL_POLL_REMOVE) {
    free(watcher);
    return 0;
  }
  if (!watcher) {
    watcher = malloc(sizeof *watcher);
    if (!watcher) return -1;
    curl_multi_assign(multi, socket, watcher);
  }
  ev_io_init(watcher, on_socket, socket,
             (what & CURL_POLL_IN ? EV_READ : 0) | (what & CURL_POLL_OUT ? EV_WRITE : 0));
  ev_io_start(loop, watcher);
  return 0;
}

static int set_timeout(CURLM* unused, long milliseconds, void* data) {
  (void)unused, (void)data;
  ev_timer_stop(loop, &timeout);
  if (milliseconds >= 0) {
    /* libcurl counts from now, and calls only once for each deadline: an early timer would be the
     * last. */
    ev_now_update(loop);
    ev_timer_set(&timeout, (double)milliseconds * 1e-3, 0.);
    ev_timer_start(loop, &timeout);
  }
  return 0;
}

static size_t discard(char* bytes, size_t size, size_t count, void* data) {
  (void)bytes, (void)data;
  return size * count;
}

static void start_transfer(char* url) {
  CURL* transfer = curl_easy_init();
  if (transfer && curl_easy_setopt(transfer, CURLOPT_URL, url) == CURLE_OK &&
      curl_easy_setopt(transfer, CURLOPT_PRIVATE, url) == CURLE_OK &&
      curl_easy_setopt(transfer, CURLOPT_WRITEFUNCTION, discard) == CURLE_OK &&
      curl_multi_add_handle(multi, transfer) == CURLM_OK) {
    return;
  }
  fprintf(stderr, "%s: cannot start the transfer\n", url);
  curl_easy_cleanup(transfer);
  ++failures;
}

int main(int argc, char** argv) {
  if (argc < 2) {
    fputs("usage: curl_fetch URL...\n", stderr);
    return 2;
  }
  loop = ev_loop_new(EVFLAG_AUTO);
  if (!loop || curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK || !(multi = curl_multi_init())) {
    fputs("cannot set up the loop and libcurl\n", stderr);
    return 1;
  }
  ev_init(&timeout, on_timeout);
  curl_multi_setopt(multi, CURLMOPT_SOCKETFUNCTION, watch_socket);
  curl_multi_setopt(multi, CURLMOPT_TIMERFUNCTION, set_timeout);

  for (int index = 1; index < argc; ++index) start_transfer(argv[index]);
  ev_run(loop, 0);

  curl_multi_cleanup(multi);
  curl_global_cleanup();
  ev_loop_destroy(loop);
  return failures != 0;
}
