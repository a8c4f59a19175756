#include "core/loop/flags.hpp"

#include <strings.h>

#include <cerrno>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <initializer_list>

#include "evx.h"
#include "sys/diagnostics.hpp"
#include "sys/process.hpp"

namespace evloom::core {
namespace {

constexpr char flag_separators[] = " \t\r\n,|+";

struct named_flag {
  char name[12];
  unsigned value;
};

constexpr named_flag named_flags[] = {
    {"select", EVBACKEND_SELECT},
    {"poll", EVBACKEND_POLL},
    {"epoll", EVBACKEND_EPOLL},
    {"kqueue", EVBACKEND_KQUEUE},
    {"devpoll", EVBACKEND_DEVPOLL},
    {"port", EVBACKEND_PORT},
    {"linuxaio", EVBACKEND_LINUXAIO},
    {"iouring", EVBACKEND_IOURING},
    {"io_uring", EVBACKEND_IOURING},
    {"io-uring", EVBACKEND_IOURING},
    {"uring", EVBACKEND_IOURING},
    {"all", EVBACKEND_ALL},
    {"auto", EVFLAG_AUTO},
    {"noinotify", EVFLAG_NOINOTIFY},
    {"signalfd", EVFLAG_SIGNALFD},
    {"nosigmask", EVFLAG_NOSIGMASK},
    {"notimerfd", EVFLAG_NOTIMERFD},
    {"forkcheck", EVFLAG_FORKCHECK},
};

bool parse_flag_word(const char* word, size_t length, unsigned& flags) {
  if (*word >= '0' && *word <= '9') {
    // A leading zero does not mean octal: libev reads decimal.
    char* end = nullptr;
    const unsigned long long value =
        strtoull(word, &end, strncasecmp(word, "0x", 2) == 0 ? 16 : 10);
    flags |= static_cast<unsigned>(value);
    return end == word + length && value <= UINT_MAX;
  }
  for (const char* prefix : {"EVBACKEND_", "EVFLAG_"}) {
    const size_t skipped = strncasecmp(word, prefix, strlen(prefix)) == 0 ? strlen(prefix) : 0;
    word += skipped;
    length -= skipped;
  }
  for (const named_flag& each : named_flags) {
    if (strlen(each.name) != length || strncasecmp(word, each.name, length) != 0) continue;
    flags |= each.value;
    return true;
  }
  return false;
}

void warn_of_flag_word(const char* word, size_t length) {
  char shown[41] = "";
  for (size_t index = 0; index < length && index + 1 < sizeof shown; ++index) {
    shown[index] = word[index] >= ' ' && word[index] <= '~' ? word[index] : '?';
  }
  char text[160];
  snprintf(text, sizeof text,
           "LIBEV_FLAGS is ignored: \"%s\" is not a 32-bit number, a backend (such as epoll or "
           "poll) or a flag",
           shown);
  sys::warn(text);
}

}  // namespace

unsigned apply_environment(unsigned flags) {
  const char* text = flags & EVFLAG_NOENV ? nullptr : sys::trusted_environment("LIBEV_FLAGS");
  if (!text) return flags;
  unsigned parsed = flags & (EVFLAG_FORKCHECK | EVX_FLAG_WATCHED_CHILDREN | EVX_FLAG_COUNT_SUSPEND);
  while (*(text += strspn(text, flag_separators))) {
    const size_t length = strcspn(text, flag_separators);
    if (!parse_flag_word(text, length, parsed)) {
      warn_of_flag_word(text, length);
      return flags;
    }
    text += length;
  }
  return parsed;
}

}  // namespace evloom::core
