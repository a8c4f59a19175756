// The world of one incarnation. Its descriptors keep it alive, and once it has been cut off every
// call fails without reaching the host.
#pragma once

#include "sim/base/resource.hpp"
#include "sim/disk/drive.hpp"
#include "sim/net/mail_socket.hpp"
#include "sim/net/stream_socket.hpp"

namespace evloom::detail::simulated {

class host_engine;
class host_world;
class incarnation;

// What a descriptor's state has besides.
class handle final : public descriptor_extras,
                     public waker,
                     public member_of<host_world>,
                     public member_of<host_engine> {
 public:
  handle(descriptor_state& owner, std::shared_ptr<host_world> home,
         std::shared_ptr<resource> opened_object) noexcept;

  static handle& of(const descriptor_state& state) noexcept {
    return static_cast<handle&>(*state.extras);
  }

  void close() noexcept;

  descriptor_state& state;
  // Null once it is closed.
  std::shared_ptr<resource> object;

 private:
  void wake() noexcept override;

  std::shared_ptr<host_world> home_;
};

class host_world final : public world, public std::enable_shared_from_this<host_world> {
 public:
  explicit host_world(incarnation& owner) noexcept : owner_(&owner) {}

  void cut_off() noexcept;
  opened_pair own_pair(stream_socket::pair ends, medium kind) noexcept;

  std::unique_ptr<io_engine> make_engine(loop_parts& /*parts*/) override { return nullptr; }
  std::size_t core_count() noexcept override { return 1; }

  // world_descriptors.cpp
  opened adopt_stream(int number) noexcept override;
  opened adopt_socket(int number, medium kind) noexcept override;
  opened duplicate_standard(int number) noexcept override;
  opened duplicate(const descriptor_state& original) noexcept override;
  opened_pair open_pipe() noexcept override;
  int native(const descriptor_state& /*state*/) noexcept override { return -1; }
  void close(descriptor_state& state) noexcept override;
  outcome read(descriptor_state& state, mutable_buffer buffer) noexcept override;
  outcome write(descriptor_state& state, std::span<const const_buffer> parts,
                std::size_t skipped) noexcept override;
  result<std::vector<inherited_descriptor>> take_inherited() override;
  result<child_state*> spawn(const std::vector<std::string>& arguments,
                             const process_options& options, child_pipes& pipes) override;
  task<result<void>> wait_for_descriptor(int number, int events) override;
  task<result<void>> wait_for_signal(int number) override;

  // world_sockets.cpp
  opened open_socket(int family, medium kind) noexcept override;
  opened_pair open_socket_pair() noexcept override;
  result<void> set_option(descriptor_state& state, int level, int name,
                          const_buffer value) noexcept override;
  result<void> get_option(descriptor_state& state, int level, int name,
                          mutable_buffer value) noexcept override;
  result<void> bind(descriptor_state& state, const address& where) noexcept override;
  result<void> listen(descriptor_state& state, int backlog) noexcept override;
  std::optional<int> backlog_of(descriptor_state& state) noexcept override;
  outcome undelivered(descriptor_state& state) noexcept override;
  outcome shutdown_write(descriptor_state& state) noexcept override;
  result<address> local_address(descriptor_state& state) noexcept override;
  result<address> peer_address(descriptor_state& state) noexcept override;
  outcome accept(descriptor_state& state) noexcept override;
  opened own_accepted(int number) noexcept override;
  outcome connect(descriptor_state& state, const address& where, bool again) noexcept override;
  outcome send_datagrams(descriptor_state& state, std::span<const outgoing_datagram> datagrams,
                         const address* source) noexcept override;
  outcome receive_datagrams(descriptor_state& state,
                            std::span<incoming_datagram> datagrams) noexcept override;
  outcome receive_runs(descriptor_state& state, const address& local,
                       std::span<datagram_run> runs) noexcept override;
  result<void> report_destinations(descriptor_state& /*state*/) noexcept override { return {}; }
  bool join_datagrams(descriptor_state& /*state*/) noexcept override { return false; }
  outcome send_message(descriptor_state& state, const outgoing_datagram& message,
                       std::span<const int> descriptors) noexcept override;
  outcome receive_message(descriptor_state& state, mutable_buffer buffer, std::size_t most,
                          unix_domain::message& into) noexcept override;

  // world_names.cpp
  task<result<std::vector<address>>> look_up(std::string host, std::string service) override;
  result<std::uint16_t> port_of(const std::string& service) noexcept override;
  result<std::uint32_t> interface_index(std::string_view name) noexcept override;

  // world_files.cpp
  opened open_file(const std::string& path, open_mode mode, mode_t permissions,
                   disk access) noexcept override;
  opened open_beneath(const descriptor_state& directory, const std::string& path, disk access,
                      file_system::status& found) noexcept override;
  outcome read_file(descriptor_state& state, mutable_buffer buffer,
                    std::optional<std::uint64_t> offset, disk access) noexcept override;
  result<void> seek(descriptor_state& state, std::uint64_t offset) noexcept override;
  result<file_system::status> stat(descriptor_state& state) noexcept override;
  outcome write_file(descriptor_state& state, const_buffer buffer,
                     std::uint64_t offset) noexcept override;
  outcome truncate(descriptor_state& state, std::uint64_t size) noexcept override;
  outcome sync(descriptor_state& state, sync_of what) noexcept override;
  outcome copy_access(descriptor_state& state, const file_system::status& from) noexcept override;
  outcome close_checked(descriptor_state& state) noexcept override;
  outcome write_head(descriptor_state& state, const_buffer head) noexcept override;
  bool can_send_file(descriptor_state& file, std::uint64_t offset, std::size_t count,
                     descriptor_state& sink) noexcept override;
  outcome send_file(descriptor_state& file, std::uint64_t offset, std::size_t count,
                    descriptor_state& sink) noexcept override;
  result<file_system::status> stat(const std::string& path, disk access) noexcept override;
  outcome truncate(const std::string& path, std::uint64_t size) noexcept override;
  outcome rename(const std::string& from, const std::string& to) noexcept override;
  outcome remove(const std::string& path) noexcept override;
  outcome make_directory(const std::string& path, mode_t permissions) noexcept override;
  opened open_directory(const std::string& path) noexcept override;
  result<std::vector<file_system::entry>> list(const std::string& path) override;
  task<result<void>> wait_for_change(const std::string& path) override;

 private:
  friend handle;

  template <class Result>
  static Result failing(int error) noexcept {
    if constexpr (std::is_same_v<Result, outcome>) {
      return -error;
    } else {
      return system_error_code(error);
    }
  }

  // Gives call(), unless the host is out of reach or memory is.
  template <class Call>
  auto reach(Call call) noexcept -> decltype(call()) {
    if (owner_ == nullptr) return failing<decltype(call())>(EIO);
    try {
      return call();
    } catch (const std::bad_alloc&) {
      return failing<decltype(call())>(ENOMEM);
    }
  }

  // Gives call(object), if the descriptor refers to an Object.
  template <class Object, class Call>
  auto with(const descriptor_state& state, Call call) noexcept {
    using given = std::invoke_result_t<Call&, Object&>;
    return reach([&]() -> given {
      auto* const object = dynamic_cast<Object*>(handle::of(state).object.get());
      if (object != nullptr) return call(*object);
      return failing<given>(std::is_base_of_v<socket, Object> ? ENOTSOCK : EINVAL);
    });
  }

  opened own(std::shared_ptr<resource> object, medium kind) noexcept;
  opened own_file(const opened_file& made) noexcept;
  std::error_code refuse(std::string_view what) noexcept;
  station& kernel() const noexcept;

  incarnation* owner_;
  roster<handle, host_world> open_;
  // From accept until own_accepted.
  std::map<int, std::shared_ptr<stream_socket>> accepted_;
  int last_number_ = 2;
  int last_accepted_ = 0;
};

}  // namespace evloom::detail::simulated
