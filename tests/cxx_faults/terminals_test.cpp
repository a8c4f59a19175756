// On a terminal a hang-up is the end of the stream, and so is the EOF character where the terminal
// gives it that meaning. Nothing else is.
#include <pty.h>
#include <sys/ioctl.h>

#include "kit.hpp"

namespace evloom {
namespace {

struct terminal_mode {
  bool canonical;
  cc_t least_bytes;
  cc_t tenths;
};

constexpr terminal_mode by_line{true, 1, 0};
constexpr terminal_mode by_byte{false, 1, 0};
constexpr terminal_mode polling{false, 0, 0};
constexpr terminal_mode polling_with_patience{false, 0, 1};
constexpr terminal_mode by_burst{false, 5, 1};

struct terminal {
  terminal(terminal_mode mode, bool blocking) {
    int ends[2];
    if (openpty(&ends[0], &ends[1], nullptr, nullptr, nullptr) != 0) skip("there are no terminals");
    set_mode(ends[1], mode);
    for (const int end : ends) need(fcntl(end, F_SETFL, blocking ? 0 : O_NONBLOCK));
    master = byte_stream::adopt(ends[0]).value();
    slave = byte_stream::adopt(ends[1]).value();
  }

  static void set_mode(int number, terminal_mode mode) {
    termios settings{};
    need(tcgetattr(number, &settings));
    cfmakeraw(&settings);
    if (mode.canonical) settings.c_lflag |= ICANON;
    settings.c_cc[VMIN] = mode.least_bytes;
    settings.c_cc[VTIME] = mode.tenths;
    need(tcsetattr(number, TCSANOW, &settings));
  }

  byte_stream master;
  byte_stream slave;
};

void in_every_mode(const std::function<void(loop&, terminal&)>& body) {
  int number = 0;
  for (const terminal_mode mode : {by_line, by_byte, polling, polling_with_patience, by_burst}) {
    for (const bool blocking : {false, true}) {
      SCOPED_TRACE("mode " + std::to_string(number++));
      terminal line(mode, blocking);
      loop own;
      body(own, line);
    }
  }
}

task<> hang_up_soon(byte_stream& end) {
  co_await sleep_for(2ms);
  end.close();
}

FAULT(Terminals, GiveTheLastLineAndThenTheEndWhenTheProgramLeaves) {
  in_every_mode([](loop& own, terminal& line) {
    put(line.slave.native(), "first\nlast");
    line.slave.close();
    buffered_reader reader(line.master);
    EXPECT_EQ(own.run(reader.read_line()).value(), "first");
    EXPECT_EQ(own.run(reader.read_line()).value(), "last");
    EXPECT_EQ(name_of(own.run(reader.read_line()).error()), "<end>");
  });
}

FAULT(Terminals, EndAWaitingReadAtAHangUpOfEitherSide) {
  in_every_mode([](loop& own, terminal& line) {
    EXPECT_EQ(get<0>(own.run(all_of(read_text(line.master), hang_up_soon(line.slave)))), "<end>");
  });
  in_every_mode([](loop& own, terminal& line) {
    EXPECT_EQ(get<0>(own.run(all_of(read_text(line.slave), hang_up_soon(line.master)))), "<end>");
    EXPECT_EQ(own.run(read_text(line.slave)), "<end>");
    EXPECT_EQ(name_of(own.run(line.slave.write_all("x")).error()), "<EIO>");
  });
}

FAULT(Terminals, ThatHungUpBeforeTheyWereAdoptedEndToo) {
  in_every_mode([](loop& own, terminal& line) {
    const int copy = dup(line.slave.native());
    line.master.close();
    own.run(sleep_for(1ms));
    byte_stream late = byte_stream::adopt(copy).value();
    EXPECT_EQ(own.run(read_text(late)), "<end>");
  });
}

FAULT(Terminals, EndABlockedWriteAtAHangUp) {
  const std::string bulk(1 << 20, 'x');
  in_every_mode([&](loop& own, terminal& line) {
    const auto ends = own.run(all_of(line.slave.write_all(bulk), hang_up_soon(line.master)));
    EXPECT_EQ(name_of(get<0>(ends).error()), "<EIO>");
  });
  terminal line(by_byte, false);
  EXPECT_FALSE(get<0>(run(all_of(line.master.write_all(bulk), hang_up_soon(line.slave)))));
}

FAULT(Terminals, DoNotTakeSilenceForTheEnd) {
  in_every_mode([](loop& own, terminal& line) {
    std::string typed;
    std::string shown;
    own.spawn(read_into, std::ref(line.slave), std::ref(typed), 6);
    own.spawn(read_into, std::ref(line.master), std::ref(shown), 6);
    EXPECT_TRUE(rests(own));
    put(line.master.native(), "typed\n");
    put(line.slave.native(), "shown\n");
    own.run();
    EXPECT_EQ(typed + shown, "typed\nshown\n");
  });
}

FAULT(Terminals, DoNotEndWhenTheirOwnTimerRunsOut) {
  terminal line(polling_with_patience, true);
  EXPECT_EQ(run(with_timeout(150ms, read_text(line.slave))).error(), errc::timed_out);
}

FAULT(Terminals, FollowAChangeOfModeAfterTheyWereAdopted) {
  terminal line(by_line, false);
  loop own;
  terminal::set_mode(line.slave.native(), polling);
  EXPECT_EQ(own.run(with_timeout(5ms, read_text(line.slave))).error(), errc::timed_out);
  terminal::set_mode(line.slave.native(), by_line);
  put(line.master.native(), "\4");
  EXPECT_EQ(own.run(read_text(line.slave)), "<end>");
}

FAULT(Terminals, EndAtTheEofCharacterOnlyInCanonicalMode) {
  for (const bool blocking : {false, true}) {
    loop own;
    terminal cooked(by_line, blocking);
    put(cooked.master.native(), "partial\4\4more\n");
    EXPECT_EQ(own.run(read_text(cooked.slave)), "partial");
    EXPECT_EQ(own.run(read_text(cooked.slave)), "<end>");
    EXPECT_EQ(own.run(read_text(cooked.slave)), "more\n");
    terminal raw(polling, blocking);
    put(raw.master.native(), "\4");
    EXPECT_EQ(own.run(read_text(raw.slave)), "\4");
  }
}

FAULT(Terminals, OpenedByNameBehaveTheSameAndDoNotBecomeTheControllingOne) {
  need(setsid());
  terminal line(polling, true);
  loop own;
  file named = own.run(file::open(ptsname(line.master.native()), open_mode::update)).value();
  EXPECT_LT(test::descriptor(open("/dev/tty", O_RDONLY)), 0);
  EXPECT_EQ(own.run(with_timeout(5ms, read_text(named))).error(), errc::timed_out);
  put(line.master.native(), "x");
  EXPECT_EQ(own.run(read_text(named)), "x");
  EXPECT_EQ(get<0>(own.run(all_of(read_text(named), hang_up_soon(line.master)))), "<end>");
}

// EIO is also what a background job gets for reading while it ignores SIGTTIN.
FAULT(Terminals, RefusingABackgroundJobIsAnErrorAndNotTheEnd) {
  need(setsid());
  std::signal(SIGHUP, SIG_IGN);
  terminal line(by_line, true);
  need(ioctl(line.slave.native(), TIOCSCTTY, 0));
  put(line.master.native(), "for the foreground\n");
  EXPECT_TRUE(test::run_in_child([&] {
    need(setpgid(0, 0));
    std::signal(SIGTTIN, SIG_IGN);
    byte_stream input = byte_stream::adopt(dup(line.slave.native())).value();
    EXPECT_EQ(run(read_text(input)), "<EIO>");
  }));
}

}  // namespace
}  // namespace evloom
