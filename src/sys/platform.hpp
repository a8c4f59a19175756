// Which kernel interfaces this build uses. The build may set any of them.
#pragma once

#ifdef __linux__
#define EVLOOM_ON_LINUX 1
#else
#define EVLOOM_ON_LINUX 0
#endif

// eventfd, timerfd, signalfd, inotify, ppoll, F_SETSIG and Linux's madvise values. Setting it to 0
// on Linux takes the paths that other systems take.
#ifndef EVLOOM_HAVE_LINUX_CALLS
#define EVLOOM_HAVE_LINUX_CALLS EVLOOM_ON_LINUX
#endif

#ifndef EVLOOM_HAVE_EPOLL
#define EVLOOM_HAVE_EPOLL EVLOOM_HAVE_LINUX_CALLS
#endif

#ifndef EVLOOM_HAVE_LIBURING
#define EVLOOM_HAVE_LIBURING 0
#endif

#ifndef EVLOOM_HAVE_IO_URING
#define EVLOOM_HAVE_IO_URING (EVLOOM_HAVE_LIBURING && EVLOOM_HAVE_EPOLL)
#endif

#ifndef EVLOOM_HAVE_KQUEUE
#define EVLOOM_HAVE_KQUEUE 0
#endif

// kqueue is libkqueue's emulation.
#ifndef EVLOOM_HAVE_LIBKQUEUE
#define EVLOOM_HAVE_LIBKQUEUE 0
#endif

// macOS: kqueue misses the end of a named FIFO, and poll is built on kqueue.
#ifndef EVLOOM_HAVE_DARWIN_QUIRKS
#ifdef __APPLE__
#define EVLOOM_HAVE_DARWIN_QUIRKS 1
#else
#define EVLOOM_HAVE_DARWIN_QUIRKS 0
#endif
#endif

#ifndef EVLOOM_HAVE_PORT
#define EVLOOM_HAVE_PORT 0
#endif
