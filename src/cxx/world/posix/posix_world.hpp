// The operating system. It has no state of its own; each file beside this one holds one group of
// its calls. A name with */ is in both `linux` and `portable`, of which the build takes one.
#pragma once

#include <sys/types.h>

#include "world/seam.hpp"

namespace evloom::detail {

class posix_world final : public world {
 public:
  constexpr posix_world() noexcept = default;

  // posix_world.cpp
  std::unique_ptr<io_engine> make_engine(loop_parts& parts) override;

  // */process.cpp
  std::size_t core_count() noexcept override;
  result<std::uint32_t> interface_index(std::string_view name) noexcept override;

  // descriptors.cpp
  opened adopt_stream(int number) noexcept override;
  opened duplicate_standard(int number) noexcept override;
  opened duplicate(const descriptor_state& original) noexcept override;
  opened_pair open_pipe() noexcept override;
  int native(const descriptor_state& state) noexcept override { return state.number; }

  // closing.cpp
  void close(descriptor_state& state) noexcept override;
  outcome close_checked(descriptor_state& file) noexcept override;

  // transfers.cpp
  outcome read(descriptor_state& state, mutable_buffer buffer) noexcept override;
  outcome write(descriptor_state& state, std::span<const const_buffer> parts,
                std::size_t skipped) noexcept override;

  // sockets.cpp
  opened adopt_socket(int number, medium kind) noexcept override;
  opened open_socket(int family, medium kind) noexcept override;
  opened_pair open_socket_pair() noexcept override;
  result<void> set_option(descriptor_state& socket, int level, int name,
                          const_buffer value) noexcept override;
  result<void> bind(descriptor_state& socket, const address& where) noexcept override;
  result<void> listen(descriptor_state& socket, int backlog) noexcept override;
  outcome shutdown_write(descriptor_state& socket) noexcept override;
  result<address> local_address(descriptor_state& socket) noexcept override;
  opened own_accepted(int number) noexcept override;
  outcome connect(descriptor_state& socket, const address& where, bool again) noexcept override;

  // */sockets.cpp
  result<void> get_option(descriptor_state& socket, int level, int name,
                          mutable_buffer value) noexcept override;
  std::optional<int> backlog_of(descriptor_state& socket) noexcept override;
  result<address> peer_address(descriptor_state& socket) noexcept override;
  outcome undelivered(descriptor_state& socket) noexcept override;

  // new_descriptors.cpp
  outcome accept(descriptor_state& socket) noexcept override;

  // */datagrams.cpp
  outcome send_datagrams(descriptor_state& socket, std::span<const outgoing_datagram> datagrams,
                         const address* source) noexcept override;
  outcome receive_datagrams(descriptor_state& socket,
                            std::span<incoming_datagram> datagrams) noexcept override;
  outcome receive_runs(descriptor_state& socket, const address& local,
                       std::span<datagram_run> runs) noexcept override;
  bool join_datagrams(descriptor_state& socket) noexcept override;

  // packet_info.cpp
  result<void> report_destinations(descriptor_state& socket) noexcept override;

  // messages.cpp
  outcome send_message(descriptor_state& socket, const outgoing_datagram& message,
                       std::span<const int> descriptors) noexcept override;
  outcome receive_message(descriptor_state& socket, mutable_buffer buffer, std::size_t most,
                          unix_domain::message& into) noexcept override;

  // inherited.cpp
  result<std::vector<inherited_descriptor>> take_inherited() override;

  // names.cpp
  task<result<std::vector<address>>> look_up(std::string host, std::string service) override;
  result<std::uint16_t> port_of(const std::string& service) noexcept override;

  // opening.cpp
  opened open_file(const std::string& path, open_mode mode, mode_t permissions,
                   disk access) noexcept override;
  opened open_beneath(const descriptor_state& directory, const std::string& path, disk access,
                      file_system::status& found) noexcept override;
  opened open_directory(const std::string& path) noexcept override;

  // files.cpp
  outcome read_file(descriptor_state& file, mutable_buffer buffer,
                    std::optional<std::uint64_t> offset, disk access) noexcept override;
  result<void> seek(descriptor_state& file, std::uint64_t offset) noexcept override;
  result<file_system::status> stat(descriptor_state& file) noexcept override;
  outcome write_file(descriptor_state& file, const_buffer buffer,
                     std::uint64_t offset) noexcept override;
  outcome truncate(descriptor_state& file, std::uint64_t size) noexcept override;
  outcome sync(descriptor_state& file, sync_of what) noexcept override;
  outcome copy_access(descriptor_state& file, const file_system::status& from) noexcept override;

  // paths.cpp
  result<file_system::status> stat(const std::string& path, disk access) noexcept override;
  outcome truncate(const std::string& path, std::uint64_t size) noexcept override;
  outcome rename(const std::string& from, const std::string& to) noexcept override;
  outcome remove(const std::string& path) noexcept override;
  outcome make_directory(const std::string& path, mode_t permissions) noexcept override;
  result<std::vector<file_system::entry>> list(const std::string& path) override;

  // */send_file.cpp
  outcome write_head(descriptor_state& socket, const_buffer head) noexcept override;
  bool can_send_file(descriptor_state& file, std::uint64_t offset, std::size_t count,
                     descriptor_state& sink) noexcept override;
  outcome send_file(descriptor_state& file, std::uint64_t offset, std::size_t count,
                    descriptor_state& sink) noexcept override;

  // spawn.cpp
  result<child_state*> spawn(const std::vector<std::string>& arguments,
                             const process_options& options, child_pipes& pipes) override;

  // waits.cpp
  task<result<void>> wait_for_descriptor(int number, int events) override;
  task<result<void>> wait_for_signal(int number) override;
  task<result<void>> wait_for_change(const std::string& path) override;
};

inline outcome outcome_of(ssize_t count) noexcept { return count < 0 ? -errno : count; }
inline result<void> status_of(int returned) noexcept { return as_status(outcome_of(returned)); }

// Repeats a call that a signal has interrupted.
template <class Call>
outcome uninterrupted(Call call) noexcept {
  for (;;) {
    const outcome made = outcome_of(call());
    if (made != -EINTR) return made;
  }
}

// Calls getsockname or the like.
template <class Ask>
result<address> address_from(Ask ask) noexcept {
  sockaddr_storage storage{};
  auto* const native = reinterpret_cast<sockaddr*>(&storage);
  socklen_t size = sizeof storage;
  if (ask(native, &size) != 0) return system_error_code();
  return address(native, size);
}

// These are as the calls of their names, and what they make is close-on-exec. A socket never
// blocks.
int new_socket(int family, int type) noexcept;
int new_socket_pair(int type, std::array<int, 2>& ends) noexcept;
int new_pipe(std::array<int, 2>& ends, int flags) noexcept;

// These close their numbers if there is no memory.
opened own_number(int number, medium kind, descriptor_traits traits = {}) noexcept;
opened_pair own_numbers(std::array<int, 2> numbers, medium kind) noexcept;

// Closes `number`, and gives the error that errno held before.
std::error_code close_after_error(int number) noexcept;

}  // namespace evloom::detail
