/* Descriptors, files and memory, and ways to take them away. */
#include <dirent.h>
#include <ftw.h>
#include <linux/filter.h>
#include <malloc.h>
#include <stddef.h>
#include <sys/prctl.h>

#include "case.h"

channel make_pipe(void) {
  int ends[2];
  NEED(!pipe2(ends, O_NONBLOCK));
  return (channel){ends[0], ends[1]};
}

channel make_sockets(void) {
  int ends[2];
  NEED(!socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends));
  return (channel){ends[0], ends[1]};
}

void put_byte(int fd) { NEED(write(fd, "x", 1) == 1); }

int count_fds(void) {
  DIR* listing = opendir("/proc/self/fd");
  NEED(listing);
  int count = 0;
  for (const struct dirent* entry; (entry = readdir(listing));) count += *entry->d_name != '.';
  closedir(listing);
  return count - 1;
}

void need_fds(rlim_t count) {
  struct rlimit limit;
  NEED(!getrlimit(RLIMIT_NOFILE, &limit));
  if (limit.rlim_max < count) finish(verdict_skip, "needs %lu descriptors", (unsigned long)count);
  if (limit.rlim_cur < count) limit.rlim_cur = count;
  NEED(!setrlimit(RLIMIT_NOFILE, &limit));
}

static char scratch[] = "/tmp/evloom-fault.XXXXXX";
static pid_t scratch_owner;

static int remove_one(const char* path, const struct stat* status, int type, struct FTW* walk) {
  return remove(path);
}

static void remove_scratch(void) {
  if (getpid() == scratch_owner) nftw(scratch, remove_one, 8, FTW_DEPTH | FTW_PHYS);
}

const char* enter_scratch(const char* name) {
  if (!scratch_owner) {
    NEED(mkdtemp(scratch) && !chdir(scratch) && !atexit(remove_scratch));
    scratch_owner = getpid();
  }
  char* path = NULL;
  NEED(asprintf(&path, "%s/%s", scratch, name) > 0);
  return path;
}

void put(const char* path, const char* text) {
  const int fd = open(path, O_WRONLY | O_CREAT, 0600);
  NEED(fd >= 0 && write(fd, text, strlen(text)) > 0 && !close(fd));
}

enum { scarce_limit = 64 };
static int fillers[scarce_limit];
static int filler_count;
static struct rlimit earlier_limit;

void use_up_fds(int spare) {
  if (earlier_limit.rlim_max == 0) NEED(!getrlimit(RLIMIT_NOFILE, &earlier_limit));
  NEED(!atexit(release_fds));
  NEED(!setrlimit(RLIMIT_NOFILE, &(struct rlimit){scarce_limit, earlier_limit.rlim_max}));
  for (int fd; (fd = dup(verdict_fd)) >= 0;) fillers[filler_count++] = fd;
  NEED(filler_count >= spare);
  while (spare--) close(fillers[--filler_count]);
}

void release_fds(void) {
  while (filler_count > 0) close(fillers[--filler_count]);
  setrlimit(RLIMIT_NOFILE, &earlier_limit);
}

struct heap heap = {.budget = unlimited};

static void* metered_realloc(void* block, long size) {
  if (size == 0) {
    heap.live_blocks -= block != NULL;
    heap.live_bytes -= malloc_usable_size(block);
    free(block);
    return NULL;
  }
  if (size > heap.largest_request) heap.largest_request = size;
  if (heap.budget == 0) {
    heap.refusals++;
    return NULL;
  }
  if (heap.budget != unlimited) heap.budget--;
  heap.live_blocks += block == NULL;
  heap.live_bytes -= malloc_usable_size(block);
  void* grown = realloc(block, size);
  NEED(grown);
  heap.live_bytes += malloc_usable_size(grown);
  return grown;
}

void use_metered_heap(void) { ev_set_allocator(metered_realloc); }

static void deny_if(int number, unsigned mask, unsigned command, unsigned result) {
  const size_t low_half = __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? 4 : 0;
  struct sock_filter steps[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 4),
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[1]) + low_half),
      BPF_STMT(BPF_ALU | BPF_AND | BPF_K, mask),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, command, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, result),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  };
  struct sock_fprog filter = {sizeof steps / sizeof *steps, steps};
  NEED(!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) &&
       !prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter));
}

void deny(int number, unsigned result) { deny_if(number, 0, 0, result); }
void deny_command(int number, unsigned command, unsigned result) {
  deny_if(number, ~0U, command, result);
}
