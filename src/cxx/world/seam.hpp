// The one seam between libevloom and everything outside the process.
//
// A `world` makes single calls, none of which waits for a peer. An `io_engine` is a world's part in
// one loop: it repeats a request's call when the descriptor is ready, or does the same some faster
// way. So a new operation is a call here and a request in `io`, and needs nothing from an engine.
#pragma once

#include <cerrno>
#include <memory>
#include <span>

#include "evloom/detail/job.hpp"
#include "evloom/file_system.hpp"
#include "evloom/lowlevel/pooled_buffer.hpp"
#include "evloom/net.hpp"
#include "evloom/process.hpp"
#include "evloom/unix_domain.hpp"
#include "runtime/parts.hpp"
#include "world/descriptor_state.hpp"

namespace evloom::detail {

// A count, or a negated errno. EAGAIN means that the descriptor is not ready.
using outcome = long;
// Each must go to an owner at once.
using opened = result<descriptor_state*>;
using opened_pair = result<std::array<descriptor_state*, 2>>;

// Whether a file call may wait for the disk. If not, it gives EAGAIN.
enum class disk : std::uint8_t { may_wait, cache_only };
enum class sync_of : std::uint8_t { everything, data };

// A buffer in the kernel, through which bytes pass between descriptors without being copied.
class conduit {
 public:
  // Only while it is empty. 0 says nothing about the end of the stream.
  virtual outcome fill_from(descriptor_state& source) noexcept = 0;
  virtual outcome drain_to(descriptor_state& sink) noexcept = 0;
  virtual std::size_t held() const noexcept = 0;
  // Ends the loan. What is still held comes back in `rest`, and its size is returned.
  virtual std::size_t give_back(lowlevel::pooled_buffer& rest) noexcept = 0;

 protected:
  ~conduit() = default;
};

// A child process, as its world knows it.
class child_state {
 public:
  virtual pid_t id() const noexcept = 0;
  // The task may outlive `release`.
  virtual task<result<exit_status>> wait() = 0;
  // Reaches nobody but the child or its own group.
  virtual result<void> send(int signal) noexcept = 0;
  // Its owner's last call, after SIGKILL. The world reaps it.
  virtual void release() noexcept = 0;

 protected:
  ~child_state() = default;
};

// The parent's ends of a child's input, output and error.
using child_pipes = std::array<byte_stream, 3>;

// Datagrams of one sender that the kernel gives as one, or a single datagram.
struct datagram_run {
  // Set by the caller.
  mutable_buffer buffer;
  std::size_t size = 0;
  // The size of each datagram but the last, which may be shorter.
  std::size_t stride = 0;
  datagram_socket::envelope envelope{};
  bool truncated = false;
};

struct inherited_descriptor {
  std::string name;
  lowlevel::loose_descriptor owner;
  // Set for what adopt_socket takes.
  std::optional<medium> kind;
};

class io_engine {
 public:
  virtual ~io_engine() = default;
  virtual engine kind() noexcept = 0;
  // False if it is too late, because there is a ring already.
  virtual bool insist_on_readiness() noexcept = 0;

  // True if the request was carried out at once. Otherwise the engine later calls `conclude`.
  // `overdue` says that it has waited behind another, so what it needs may long have been there.
  virtual bool submit(io_request& request, bool overdue) noexcept = 0;
  // Asks to conclude early. The request may be carried out even so.
  virtual void withdraw(io_request& request) noexcept = 0;

  // Blocking work. Throws if no thread can be had.
  virtual void submit(job& work) = 0;
  // False if it has begun.
  virtual bool withdraw(job& work) noexcept = 0;

  // Null if there is none to spare.
  virtual conduit* borrow_conduit() noexcept = 0;
};

// Any thread may call these. Those marked "slow" belong on the pool.
class world {
 public:
  // Throws std::bad_alloc.
  virtual std::unique_ptr<io_engine> make_engine(loop_parts& parts) = 0;
  virtual std::size_t core_count() noexcept = 0;

  // ---- Any descriptor

  // These close the program's `number` if they fail.
  virtual opened adopt_stream(int number) noexcept = 0;
  virtual opened adopt_socket(int number, medium kind) noexcept = 0;
  virtual opened duplicate_standard(int number) noexcept = 0;
  virtual opened duplicate(const descriptor_state& original) noexcept = 0;
  // The reading end comes first.
  virtual opened_pair open_pipe() noexcept = 0;
  virtual int native(const descriptor_state& state) noexcept = 0;
  // Never waits, and leaves the state's memory alone.
  virtual void close(descriptor_state& state) noexcept = 0;

  // Slow on a file. A read gives 0 only at the end, and a write raises no SIGPIPE.
  virtual outcome read(descriptor_state& state, mutable_buffer buffer) noexcept = 0;
  virtual outcome write(descriptor_state& state, std::span<const const_buffer> parts,
                        std::size_t skipped) noexcept = 0;

  // ---- Sockets

  virtual opened open_socket(int family, medium kind) noexcept = 0;
  virtual opened_pair open_socket_pair() noexcept = 0;
  virtual result<void> set_option(descriptor_state& socket, int level, int name,
                                  const_buffer value) noexcept = 0;
  virtual result<void> get_option(descriptor_state& socket, int level, int name,
                                  mutable_buffer value) noexcept = 0;
  // Replaces the file of a Unix socket that nobody has open any more.
  virtual result<void> bind(descriptor_state& socket, const address& where) noexcept = 0;
  virtual result<void> listen(descriptor_state& socket, int backlog) noexcept = 0;
  virtual std::optional<int> backlog_of(descriptor_state& socket) noexcept = 0;
  // The bytes that were written and that the peer has not yet acknowledged.
  virtual outcome undelivered(descriptor_state& socket) noexcept = 0;
  virtual outcome shutdown_write(descriptor_state& socket) noexcept = 0;
  virtual result<address> local_address(descriptor_state& socket) noexcept = 0;
  // Also after the peer has reset the connection.
  virtual result<address> peer_address(descriptor_state& socket) noexcept = 0;

  // Gives a number for own_accepted.
  virtual outcome accept(descriptor_state& socket) noexcept = 0;
  virtual opened own_accepted(int number) noexcept = 0;
  // `again` asks after an earlier call's attempt. ENOBUFS means that a Unix listener is full.
  virtual outcome connect(descriptor_state& socket, const address& where, bool again) noexcept = 0;

  // What the service manager passed to this process, the first time only.
  virtual result<std::vector<inherited_descriptor>> take_inherited() = 0;

  // ---- Datagrams

  // These give the number of datagrams. `source` may be null.
  virtual outcome send_datagrams(descriptor_state& socket,
                                 std::span<const outgoing_datagram> datagrams,
                                 const address* source) noexcept = 0;
  virtual outcome receive_datagrams(descriptor_state& socket,
                                    std::span<incoming_datagram> datagrams) noexcept = 0;
  // Gives the number of runs. `local` is the socket's address, and the destination of each unless
  // report_destinations has been called.
  virtual outcome receive_runs(descriptor_state& socket, const address& local,
                               std::span<datagram_run> runs) noexcept = 0;
  virtual result<void> report_destinations(descriptor_state& socket) noexcept = 0;
  // If true, runs may hold several datagrams from now on, and receive_datagrams is of no more use.
  virtual bool join_datagrams(descriptor_state& socket) noexcept = 0;

  // ---- Unix sockets

  // These give the number of bytes. `into` has room reserved for `most` descriptors.
  virtual outcome send_message(descriptor_state& socket, const outgoing_datagram& message,
                               std::span<const int> descriptors) noexcept = 0;
  virtual outcome receive_message(descriptor_state& socket, mutable_buffer buffer, std::size_t most,
                                  unix_domain::message& into) noexcept = 0;

  // ---- Names. A shortage of descriptors or memory is reported as that, never as an unknown name.

  // An empty host means every interface. Cancelling takes effect at once.
  virtual task<result<std::vector<address>>> look_up(std::string host, std::string service) = 0;
  virtual result<std::uint16_t> port_of(const std::string& service) noexcept = 0;
  // std::errc::no_such_device if there is none.
  virtual result<std::uint32_t> interface_index(std::string_view name) noexcept = 0;

  // ---- Files

  // These two give EAGAIN also while another process holds a lease.
  virtual opened open_file(const std::string& path, open_mode mode, mode_t permissions,
                           disk access) noexcept = 0;
  // Only a regular file, for reading. It also tells what it has opened.
  virtual opened open_beneath(const descriptor_state& directory, const std::string& path,
                              disk access, file_system::status& found) noexcept = 0;
  // From the file's position, which it advances, if there is no offset.
  virtual outcome read_file(descriptor_state& file, mutable_buffer buffer,
                            std::optional<std::uint64_t> offset, disk access) noexcept = 0;
  virtual result<void> seek(descriptor_state& file, std::uint64_t offset) noexcept = 0;
  virtual result<file_system::status> stat(descriptor_state& file) noexcept = 0;

  // Slow. write_file gives EINVAL if the file appends.
  virtual outcome write_file(descriptor_state& file, const_buffer buffer,
                             std::uint64_t offset) noexcept = 0;
  virtual outcome truncate(descriptor_state& file, std::uint64_t size) noexcept = 0;
  // Also for a directory.
  virtual outcome sync(descriptor_state& file, sync_of what) noexcept = 0;
  // The permissions and, as far as the caller may, the owner and the group.
  virtual outcome copy_access(descriptor_state& file, const file_system::status& from) noexcept = 0;
  // As `close`, but it waits for the answer.
  virtual outcome close_checked(descriptor_state& file) noexcept = 0;

  // As write, but the bytes may wait for those of the next.
  virtual outcome write_head(descriptor_state& socket, const_buffer head) noexcept = 0;
  // Whether send_file would work for this range, without waiting for the disk.
  virtual bool can_send_file(descriptor_state& file, std::uint64_t offset, std::size_t count,
                             descriptor_state& sink) noexcept = 0;
  virtual outcome send_file(descriptor_state& file, std::uint64_t offset, std::size_t count,
                            descriptor_state& sink) noexcept = 0;

  // ---- Paths, which hold no NUL. All are slow, except with disk::cache_only.

  virtual result<file_system::status> stat(const std::string& path, disk access) noexcept = 0;
  virtual outcome truncate(const std::string& path, std::uint64_t size) noexcept = 0;
  virtual outcome rename(const std::string& from, const std::string& to) noexcept = 0;
  virtual outcome remove(const std::string& path) noexcept = 0;
  virtual outcome make_directory(const std::string& path, mode_t permissions) noexcept = 0;
  virtual opened open_directory(const std::string& path) noexcept = 0;
  // In any order. Throws std::bad_alloc.
  virtual result<std::vector<file_system::entry>> list(const std::string& path) = 0;

  // ---- Processes

  // There is at least one argument, and no string holds a NUL. Throws std::bad_alloc.
  virtual result<child_state*> spawn(const std::vector<std::string>& arguments,
                                     const process_options& options, child_pipes& pipes) = 0;

  // ---- Waiting for what stays the program's own

  // `events` is EV_READ or EV_WRITE.
  virtual task<result<void>> wait_for_descriptor(int number, int events) = 0;
  virtual task<result<void>> wait_for_signal(int number) = 0;
  virtual task<result<void>> wait_for_change(const std::string& path) = 0;

 protected:
  constexpr world() noexcept = default;
  ~world() = default;
};

// The operating system. It is the one name that `io` takes from a world.
world& real_world() noexcept;

inline world& current_world() noexcept {
  const loop_parts* const current = loop_parts::current();
  return current != nullptr ? *current->outside : real_world();
}

// ---- What an engine needs of the requests

// Ends the head of a line and submits the next. It may free the descriptor's state.
void conclude(io_request& request, bool carried_out) noexcept;

// The stock has grown, or lost its feeder. It may free the descriptor's state.
void resume_reading(descriptor_state& state) noexcept;

// True if the request needs nothing more.
inline bool attempt(io_request& request) noexcept {
  const outcome made = request.call();
  return made != -EAGAIN && made != -EINTR && request.account(made);
}

// Reads what the cache has of a file. If that is not all, `call` reads the rest.
bool attempt_from_cache(transfer& read) noexcept;

// Whether the engine has been asked to withdraw it.
inline bool unwanted(const io_request& request) noexcept {
  return request.cancelling() || request.target->closed;
}

// The request of io_kind::connect.
class connect_request : public io_request {
 public:
  connect_request(descriptor_state* const& owner, const address& peer) noexcept
      : io_request(owner, io_kind::connect), where(peer) {}

  outcome call() noexcept override {
    return target->home->connect(*target, where, std::exchange(begun, true));
  }
  const char* verb() const noexcept override { return "connect"; }

  const address& where;
  bool begun = false;

 protected:
  connect_request(connect_request&&) noexcept = default;
  ~connect_request() = default;
};

inline std::error_code system_error_code(int number = errno) noexcept {
  return {number, std::system_category()};
}

inline result<void> as_status(outcome made) noexcept {
  return system_error_code(made < 0 ? static_cast<int>(-made) : 0);
}

}  // namespace evloom::detail
