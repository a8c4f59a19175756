#include <poll.h>

#include <csignal>
#include <deque>
#include <memory>

#include "cli/commands.hpp"
#include "cli/json.hpp"
#include "cli/text.hpp"
#include "cli/top_page.hpp"

// Without this, the header defines erase, move, clear and others as macros.
#define NCURSES_NOMACROS
#include <curses.h>

namespace evloom::cli {
namespace {

using inspect::millisecond_ns;

constexpr std::uint64_t answer_patience_ns = 50 * millisecond_ns;
constexpr std::uint64_t single_answer_patience_ns = 500 * millisecond_ns;
// The figures cover this many refreshes, so that rare slow callbacks stay in view.
constexpr std::size_t window_refreshes = 5;
constexpr page_size printed_size = {1024, 200};

volatile std::sig_atomic_t ending_signal = 0;

// Otherwise ncurses catches these, and exits with the status of a failure.
void catch_ending_signals() {
  for (const int number : {SIGINT, SIGTERM})
    if (std::signal(number, [](int caught) { ending_signal = caught; }) == SIG_IGN)
      std::signal(number, SIG_IGN);
}

class screen {
 public:
  screen() : terminal_(newterm(nullptr, stdout, stdin)) {
    if (!terminal_) throw failure("cannot draw on this terminal: check TERM, or use --once");
    cbreak();
    noecho();
    curs_set(0);
    keypad(stdscr, true);
    nodelay(stdscr, true);
    if (!colour_is_wanted() || start_color() != OK) return;
    use_default_colors();
    for (const short colour : {COLOR_RED, COLOR_GREEN, COLOR_YELLOW, COLOR_CYAN})
      init_pair(colour, colour, -1);
  }
  screen(const screen&) = delete;
  screen& operator=(const screen&) = delete;
  ~screen() {
    endwin();
    delscreen(terminal_);
  }

  static page_size size() {
    return {static_cast<std::size_t>(std::max(LINES - 1, 1)), static_cast<std::size_t>(COLS)};
  }

  static void draw(const page& lines) {
    erase();
    for (int row = 0; row < LINES - 1 && row < static_cast<int>(lines.size()); ++row) {
      move(row, 0);
      std::size_t room = COLS;
      for (const span& each : lines[row]) {
        const std::string text = clip(each.text, room);
        room -= display_width(text);
        attrset(attributes_of(each.look));
        addstr(text.c_str());
      }
      if (!lines[row].empty() && lines[row][0].look == style::heading)
        addstr(std::string(room, ' ').c_str());
    }
    attrset(A_DIM);
    mvaddnstr(LINES - 1, 0, "q quits", COLS - 1);
    refresh();
  }

  // Returns after a key, a resize or the timeout; false if the user has quit or the terminal is
  // gone.
  static bool wait(std::uint64_t timeout_ns) {
    pollfd input{isatty(STDIN_FILENO) ? STDIN_FILENO : STDOUT_FILENO, POLLIN, 0};
    if (input.fd != STDIN_FILENO) input.events = 0;
    poll(&input, 1,
         static_cast<int>(std::min<std::uint64_t>(timeout_ns / millisecond_ns, 1000) + 1));
    if (input.revents & (POLLHUP | POLLERR | POLLNVAL)) return false;
    const int key = getch();
    return key != 'q' && key != 'Q' && ending_signal == 0;
  }

 private:
  static int attributes_of(style look) {
    switch (look) {
      case style::strong: return A_BOLD;
      case style::heading: return A_REVERSE;
      case style::good: return COLOR_PAIR(COLOR_GREEN);
      case style::warning: return COLOR_PAIR(COLOR_YELLOW);
      case style::alarm: return static_cast<int>(COLOR_PAIR(COLOR_RED) | A_BOLD);
      case style::accent: return COLOR_PAIR(COLOR_CYAN);
      default: return A_NORMAL;
    }
  }

  SCREEN* terminal_;
};

bool has_ended(pid_t pid, const program_view& view) {
  return view.loops.empty() && !is_running(pid);
}

// Returns false if the program ended first.
bool watch(viewer& program, pid_t pid, std::uint64_t interval_ns) {
  const screen terminal;
  std::deque<program_view> views(1);
  std::uint64_t next_ns = 0;
  do {
    if (inspect::now_ns() >= next_ns) {
      next_ns = inspect::now_ns() + interval_ns;
      // The first page covers each loop's whole life; later ones, only what has been watched.
      if (views.size() > window_refreshes || (views.size() == 2 && views.front().taken_ns == 0))
        views.pop_front();
      views.push_back(program.count_watchers(answer_patience_ns));
      if (has_ended(pid, views.back())) return false;
    }
    screen::draw(top_page(pid, views.front(), views.back(), screen::size()));
  } while (screen::wait(next_ns - std::min(next_ns, inspect::now_ns())));
  return true;
}

}  // namespace

void show_top(pid_t pid, std::uint64_t interval_ns, bool once, bool as_json) {
  viewer program(pid);
  if (!once && !as_json && output_takes_escapes()) {
    catch_ending_signals();
    if (!watch(program, pid, interval_ns)) say(format("process %d has ended", pid));
    if (ending_signal != 0) {
      std::signal(ending_signal, SIG_DFL);
      std::raise(ending_signal);
    }
    return;
  }
  const program_view before = program.count_watchers(0);
  const timespec interval{static_cast<time_t>(interval_ns / inspect::second_ns),
                          static_cast<long>(interval_ns % inspect::second_ns)};
  nanosleep(&interval, nullptr);
  const program_view now = program.count_watchers(single_answer_patience_ns);
  if (has_ended(pid, now)) throw failure(format("process %d has ended", pid));
  if (as_json) return print_text(top_json(before, now));
  print(top_page(pid, before, now, printed_size));
}

}  // namespace evloom::cli
