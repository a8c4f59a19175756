// Starting a child: its pipes, and the attempts that it may take.
#include <fcntl.h>
#include <unistd.h>

#include "runtime/thread_pool.hpp"
#include "world/posix/child.hpp"
#include "world/posix/launch.hpp"
#include "world/posix/posix_world.hpp"

namespace evloom::detail {
namespace {

// The child's ends of its pipes. They stay blocking, as programs expect.
class far_ends {
 public:
  far_ends() noexcept = default;
  far_ends(const far_ends&) = delete;
  far_ends& operator=(const far_ends&) = delete;
  ~far_ends() {
    for (const int number : numbers) {
      if (number >= 0) ::close(number);
    }
  }

  // Gives the parent's end.
  opened add_pipe(int standard) noexcept {
    std::array<int, 2> ends{};
    if (new_pipe(ends, 0) != 0) return system_error_code();
    if (standard == STDIN_FILENO) std::swap(ends[0], ends[1]);
    const int near = above_standard(ends[0]);
    const std::error_code near_error = system_error_code();
    numbers[standard] = above_standard(ends[1]);
    if (near < 0) return near_error;
    if (numbers[standard] < 0 || ::fcntl(near, F_SETFL, O_NONBLOCK) != 0) {
      return close_after_error(near);
    }
    return own_number(near, medium::pipe);
  }

  std::array<int, 3> numbers{-1, -1, -1};

 private:
  // If the parent has closed its standard descriptors, the child's setting up of one could
  // overwrite the end that is meant for another.
  static int above_standard(int number) noexcept {
    if (number > STDERR_FILENO) return number;
    const int higher = ::fcntl(number, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    errno = close_after_error(number).value();
    return higher;
  }
};

// A program that has just been written counts as open until its late close is over (closing.cpp).
result<child_handle> start_after_closes(const launch_plan& plan, zombie_guard& guard) {
  constexpr int most_pauses = 10'000;
  for (int pauses = 0;; ++pauses) {
    const bool was_closing = !thread_pool::for_closing().is_idle();
    result<child_handle> child = launch(plan, guard);
    if (child.error() != std::errc::text_file_busy || !was_closing || pauses == most_pauses) {
      return child;
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

}  // namespace

result<child_state*> posix_world::spawn(const std::vector<std::string>& arguments,
                                        const process_options& options, child_pipes& pipes) {
  far_ends far;
  const std::array routes{options.input, options.output, options.error};
  for (int standard = STDIN_FILENO; standard <= STDERR_FILENO; ++standard) {
    if (routes[standard] != stdio::pipe) continue;
    const opened near = far.add_pipe(standard);
    if (!near) return near.error();
    pipes[standard] = byte_stream(*near);
  }
  const launch_plan plan(arguments, options, far.numbers);
  auto child = std::make_unique<posix_child>(options.own_group);
  result<child_handle> started = start_after_closes(plan, child->guard());
  if (!started) return started.error();
  child->adopt(std::move(*started));
  return child.release();
}

}  // namespace evloom::detail
