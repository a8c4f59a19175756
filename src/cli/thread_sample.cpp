#include "cli/thread_sample.hpp"

#include <fcntl.h>
#include <linux/perf_event.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include <cerrno>
#include <fstream>
#include <sstream>

#include "cli/mappings.hpp"
#include "cli/session_file.hpp"
#include "cli/text.hpp"

namespace evloom::cli {
namespace {

#if defined(__x86_64__) && defined(__LP64__)
constexpr bool knows_registers = true;
// The DWARF numbers of the registers in the mask, in perf's order.
constexpr std::uint64_t perf_register_mask = 0xff01ff;
constexpr std::array<unsigned, 17> perf_registers = {0, 3, 2,  1,  4,  5,  6,  7, 16,
                                                     8, 9, 10, 11, 12, 13, 14, 15};
#elif defined(__aarch64__)
constexpr bool knows_registers = true;
constexpr std::uint64_t perf_register_mask = 0x1'e000'0000;
constexpr std::array<unsigned, 4> perf_registers = {29, 30, 31, 32};
#else
constexpr bool knows_registers = false;
constexpr std::uint64_t perf_register_mask = 0;
constexpr std::array<unsigned, 1> perf_registers = {};
#endif

constexpr char unknown_machine[] = "it can be read only on x86-64 and AArch64";
constexpr std::uint64_t most_stack_bytes = 1 << 20;
// A perf record's size has 16 bits.
constexpr std::uint32_t most_sampled_stack_bytes = 65'000;
constexpr std::size_t ring_bytes = 1 << 17;
constexpr std::uint64_t run_before_sample_ns = 100'000;

// What a sample begins with, given the attributes below. The stack follows, and then its real size.
struct sample_record {
  perf_event_header header;
  std::uint64_t time_ns;
  std::uint64_t abi;
  std::uint64_t registers[perf_registers.size()];
  std::uint64_t stack_room;
};

int kernel_setting(const char* path) {
  int value = 0;
  std::ifstream(path) >> value;
  return value;
}

std::string why_unreadable(int error) {
  const int scope = kernel_setting("/proc/sys/kernel/yama/ptrace_scope");
  if ((error == EPERM || error == EACCES) && scope > 1)
    return format("kernel.yama.ptrace_scope is %d, and it needs 1 or less", scope);
  return format("the system does not let evloom read the process (%s)", std::strerror(error));
}

std::string why_unsampled(int error) {
  const int level = kernel_setting("/proc/sys/kernel/perf_event_paranoid");
  if (error == EACCES && level > 2)
    return format("kernel.perf_event_paranoid is %d, and a running thread's needs 2 or less",
                  level);
  return format("a running thread's needs perf_event_open, which the system refuses (%s)",
                std::strerror(error));
}

std::optional<std::string> read_thread_file(pid_t pid, pid_t thread, const char* name) {
  return read_process_file(pid, format("task/%d/%s", thread, name).c_str());
}

// These files need less permission than the registers do.
void describe_from_outside(pid_t pid, pid_t thread, int error, thread_sample& sample) {
  const std::string status = read_thread_file(pid, thread, "status").value_or("");
  if (status.find("\nState:\tR") != std::string::npos) return;
  sample.activity = thread_activity::suspended;
  sample.obstacle = why_unreadable(error);
  const std::string function = read_thread_file(pid, thread, "wchan").value_or("0");
  if (function != "0") sample.kernel_function = function;
}

bool copy_stack(pid_t pid, pid_t thread, std::uint64_t sp, thread_sample& sample) {
  const std::vector<mapping> mappings = parse_mappings(sample.maps);
  const mapping* stack = mapping_at(mappings, sp);
  // The stack may have grown since the mappings were read.
  sample.stack.resize(std::min(stack ? stack->end - sp : most_stack_bytes, most_stack_bytes));
  const descriptor memory(
      open(format("/proc/%d/task/%d/mem", pid, thread).c_str(), O_RDONLY | O_CLOEXEC));
  if (!memory) return false;
  const ssize_t count =
      pread(memory.get(), sample.stack.data(), sample.stack.size(), static_cast<off_t>(sp));
  sample.stack.resize(std::max<ssize_t>(count, 0));
  return count >= 0;
}

descriptor open_clock_event(pid_t thread, bool also_in_kernel) {
  perf_event_attr event{};
  event.size = sizeof event;
  event.type = PERF_TYPE_SOFTWARE;
  event.config = PERF_COUNT_SW_TASK_CLOCK;
  event.sample_period = run_before_sample_ns;
  event.sample_type = PERF_SAMPLE_TIME | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
  event.sample_regs_user = perf_register_mask;
  event.sample_stack_user = most_sampled_stack_bytes;
  event.disabled = 1;
  event.exclude_kernel = !also_in_kernel;
  event.wakeup_events = 1;
  event.use_clockid = 1;
  event.clockid = CLOCK_MONOTONIC;
  return descriptor(
      static_cast<int>(syscall(SYS_perf_event_open, &event, thread, -1, -1, PERF_FLAG_FD_CLOEXEC)));
}

std::size_t mapped_ring_bytes() { return getpagesize() + ring_bytes; }

}  // namespace

thread_sample sample_sleeping_thread(pid_t pid, pid_t thread, std::string maps) {
  thread_sample sample;
  sample.taken_ns = inspect::now_ns();
  sample.maps = std::move(maps);
  const std::optional<std::string> line = read_thread_file(pid, thread, "syscall");
  if (!line) {
    // NOLINTNEXTLINE(clang-analyzer-unix.Errno): a close that succeeds leaves errno alone.
    describe_from_outside(pid, thread, errno, sample);
    return sample;
  }

  // "running", or the call's number and arguments (-1 outside a call), and then the two registers.
  std::istringstream fields(*line);
  long call = 0;
  if (!(fields >> call)) return sample;
  std::uint64_t sp = 0;
  std::uint64_t pc = 0;
  for (std::uint64_t field = 0; fields >> std::hex >> field;) sp = std::exchange(pc, field);

  if (!knows_registers) {
    sample.obstacle = unknown_machine;
  } else if (!copy_stack(pid, thread, sp, sample)) {
    sample.obstacle = why_unreadable(errno);
  } else if (read_thread_file(pid, thread, "syscall") == line) {
    sample.registers[sp_register] = sp;
    sample.registers[pc_register] = pc;
  } else {
    // It woke during the copy, which may be torn.
    return sample;
  }
  sample.activity = call >= 0 ? thread_activity::in_system_call : thread_activity::suspended;
  return sample;
}

running_sampler::running_sampler(pid_t thread)
    : ring_(nullptr, [](char* ring) { munmap(ring, mapped_ring_bytes()); }) {
  if (!knows_registers) throw failure(unknown_machine);
  // Without privilege, a thread can be sampled only while it runs its own code.
  event_ = open_clock_event(thread, true);
  if (!event_) event_ = open_clock_event(thread, false);
  if (!event_) throw failure(why_unsampled(errno));
  void* ring =
      mmap(nullptr, mapped_ring_bytes(), PROT_READ | PROT_WRITE, MAP_SHARED, event_.get(), 0);
  if (ring == MAP_FAILED) throw system_failure("cannot map a buffer for perf_event_open");
  ring_.reset(static_cast<char*>(ring));
  // This enables the event for one sample, so the ring never wraps.
  if (ioctl(event_.get(), PERF_EVENT_IOC_REFRESH, 1) != 0)
    throw system_failure("cannot start a perf event");
}

std::optional<thread_sample> running_sampler::take(int patience_ms) {
  pollfd sampled{event_.get(), POLLIN, 0};
  poll(&sampled, 1, patience_ms);
  const auto& control = *reinterpret_cast<const perf_event_mmap_page*>(ring_.get());
  const std::uint64_t written = __atomic_load_n(&control.data_head, __ATOMIC_ACQUIRE);
  const char* bytes = ring_.get() + control.data_offset;
  sample_record record{};
  std::memcpy(&record, bytes, sizeof record);
  if (written == 0 || record.header.type != PERF_RECORD_SAMPLE ||
      record.abi != PERF_SAMPLE_REGS_ABI_64)
    return std::nullopt;

  thread_sample sample;
  sample.taken_ns = record.time_ns;
  for (std::size_t i = 0; i < perf_registers.size(); ++i)
    sample.registers[perf_registers[i]] = record.registers[i];
  std::uint64_t copied = 0;
  std::memcpy(&copied, bytes + sizeof record + record.stack_room, sizeof copied);
  sample.stack.assign(bytes + sizeof record, std::min(copied, record.stack_room));
  return sample;
}

}  // namespace evloom::cli
