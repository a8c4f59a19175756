#include "sim/net/stream_socket.hpp"

#include "sim/net/options.hpp"

namespace evloom::detail::simulated {
namespace {

std::shared_ptr<stream_end> share_of(stream_end& end) {
  return {end.whole.shared_from_this(), &end};
}

std::shared_ptr<conversation> local_conversation(station& here, stream_kind kind) {
  auto made = std::make_shared<conversation>(here, here, kind);
  for (stream_end& end : made->ends) {
    here.ends.add(end);
    end.establish();
  }
  return made;
}

}  // namespace

stream_socket::~stream_socket() {
  unbind();
  while (!waiting_.empty()) waiting_.pop().end->close(true);
  if (end_ == nullptr) return;
  linger lingering{};
  get_option(SOL_SOCKET, SO_LINGER, {&lingering, sizeof lingering});
  end_->close(family_ != AF_UNIX && lingering.l_onoff != 0 && lingering.l_linger == 0);
}

stream_socket::pair stream_socket::make_pair(station& here, stream_kind kind) {
  const std::shared_ptr<conversation> between = local_conversation(here, kind);
  pair made{std::make_shared<stream_socket>(here, AF_UNIX),
            std::make_shared<stream_socket>(here, AF_UNIX)};
  for (const std::size_t side : {0U, 1U}) made[side]->attach(between->ends[side]);
  return made;
}

stream_socket::pair stream_socket::make_pair(station& here, const sim::pair_options& settings) {
  pair made = make_pair(here, stream_kind::unix_socket);
  const auto shared = std::make_shared<script>(script{settings});
  for (const std::shared_ptr<stream_socket>& each : made) {
    each->script_ = shared;
    each->end_->set_limits(each->limits());
  }
  return made;
}

stream_limits stream_socket::limits() const noexcept {
  constexpr std::size_t pipe_bytes = std::size_t{64} << 10;
  if (script_ != nullptr) return {.receiving = script_->settings.capacity};
  if (end_ != nullptr && is_pipe()) return {.receiving = pipe_bytes};
  namespace known = socket_option;
  const auto number = [this](const auto& option, int least = 0) {
    return std::max(number_option(key_of(option)), least);
  };
  stream_limits made{.receiving = static_cast<std::size_t>(number(known::receive_buffer))};
  // A Unix socket has one buffer, which the writer's bytes are in until they are read.
  if (family_ == AF_UNIX) return made;
  const int unsent = number(known::unsent_limit);
  const int sending = number(known::send_buffer);
  made.sending = static_cast<std::size_t>(unsent != 0 ? std::min(sending, unsent) : sending);
  made.user_timeout = number(known::user_timeout) * millisecond;
  if (number(known::keep_alive) != 0) {
    made.keep_alive_idle = std::min(number(known::keep_alive_idle, 1) * second, never);
    made.keep_alive_interval = std::min(number(known::keep_alive_interval, 1) * second, never);
    made.keep_alive_probes = number(known::keep_alive_probes);
  }
  return made;
}

void stream_socket::attach(stream_end& end) {
  end_ = share_of(end);
  end.set_owner(this);
  end.set_limits(limits());
}

outcome stream_socket::set_option(int level, int name, const_buffer value) {
  const outcome made = socket::set_option(level, name, value);
  if (made == 0 && end_ != nullptr) end_->set_limits(limits());
  return made;
}

outcome stream_socket::read(mutable_buffer buffer) {
  if (end_ == nullptr) return -ENOTCONN;
  if (is_pipe() && end_.get() != end_->whole.ends.data()) return -EBADF;
  if (script_ == nullptr) return end_->read(buffer, SIZE_MAX);
  const outcome made = end_->read(buffer, script_->settings.chunk);
  return made <= 0 && script_->has_failed ? -static_cast<outcome>(script_->settings.error) : made;
}

outcome stream_socket::write(std::span<const const_buffer> parts, std::size_t skipped) {
  if (end_ == nullptr) return -ENOTCONN;
  if (is_pipe() && end_.get() == end_->whole.ends.data()) return -EBADF;
  if (script_ == nullptr) return end_->write(parts, skipped, SIZE_MAX);
  const sim::pair_options& settings = script_->settings;
  outcome made = -static_cast<outcome>(settings.error);
  if (!script_->has_failed && settings.fail_after != 0) {
    const std::uint64_t left = settings.fail_after - end_->written();
    made = end_->write(parts, skipped, std::min<std::uint64_t>(settings.chunk, left));
  }
  if (end_->written() == settings.fail_after && !std::exchange(script_->has_failed, true)) {
    for (const stream_end& each : end_->whole.ends) each.wake();
  }
  return made;
}

bool stream_socket::is_readable() const noexcept {
  if (end_ == nullptr) return !waiting_.empty();
  return end_->is_readable() || (script_ != nullptr && script_->has_failed);
}

outcome stream_socket::shut_down() { return end_ != nullptr ? end_->shut_down() : -ENOTCONN; }

outcome stream_socket::undelivered() const noexcept {
  return end_ != nullptr ? static_cast<outcome>(end_->undelivered()) : -EINVAL;
}

result<address> stream_socket::peer_address() const noexcept {
  if (end_ == nullptr) return system_error_code(ENOTCONN);
  if (family_ != AF_UNIX) return end_->peer().local.to_address();
  return peer_unix_name_ != nullptr ? *peer_unix_name_ : unnamed_address();
}

outcome stream_socket::connect(const address& where, bool /*again*/) {
  if (end_ == nullptr) {
    if (const int error = check_family(where)) return -error;
    const outcome begun = family_ == AF_UNIX ? connect_unix(where) : begin_call(place::of(where));
    if (begun != 0) return begun;
  }
  return end_->is_established() ? 0 : end_->is_readable() ? -end_->take_error() : -EAGAIN;
}

outcome stream_socket::begin_call(place wanted) {
  if (wanted.host.is_any()) wanted.host = ip::loopback(wanted.host.is_four());
  const std::optional<ip> source = here_.source_for(wanted.host);
  if (!source || wanted.host.is_multicast() || wanted.host.is_broadcast()) return -ENETUNREACH;
  station* const callee = here_.has(wanted.host) ? &here_ : here_.net.station_at(wanted.host);
  if (callee == nullptr) return -EHOSTUNREACH;
  if (local_.host.is_loopback() && callee != &here_) return -EINVAL;
  if (const outcome made = has_port_ ? 0 : take_port({*source, 0}); made != 0) return made;
  if (local_.host.is_any()) local_.host = *source;

  const auto made = std::make_shared<conversation>(here_, *callee, stream_kind::tcp);
  made->ends[0].local = local_;
  made->ends[1].local = wanted;
  here_.tell("opens connection " + std::to_string(made->number) + " to " + wanted.to_string());
  attach(made->ends[0]);
  end_->call();
  return 0;
}

outcome stream_socket::connect_unix(const address& where) {
  const result<socket*> found = find_unix(where);
  if (!found) return -found.error().value();
  auto* const door = dynamic_cast<stream_socket*>(*found);
  if (door == nullptr) return -EPROTOTYPE;
  if (!door->is_listening()) return -ECONNREFUSED;
  if (!door->has_room()) return -ENOBUFS;
  const std::shared_ptr<conversation> made = local_conversation(here_, stream_kind::unix_socket);
  here_.tell("opens connection " + std::to_string(made->number) + " to " + where.to_string());
  attach(made->ends[0]);
  peer_unix_name_ = door->unix_name_;
  door->enqueue(made->ends[1], unix_name_);
  return 0;
}

outcome stream_socket::listen(int backlog) {
  // Linux's somaxconn.
  constexpr int longest_backlog = 4096;
  if (end_ != nullptr || (!has_port_ && unix_name_ == nullptr)) return -EINVAL;
  if (has_port_ && is_in_the_way()) return -EADDRINUSE;
  backlog_ = backlog < 0 ? longest_backlog : std::min(backlog, longest_backlog);
  here_.tell("listens on " + local_address().to_string());
  return 0;
}

stream_socket* stream_socket::listening_at(station& here, const place& wanted,
                                           const place& caller) noexcept {
  const auto [first, end] = here.ports.equal_range({protocol::tcp, wanted.port});
  // One that names the address comes before those that take any.
  bool is_named = true;
  const auto fits = [&](const auto& entry) {
    const auto& each = static_cast<const stream_socket&>(*entry.second);
    return each.is_listening() && each.covers(wanted.host) && each.local_.host.is_any() != is_named;
  };
  is_named = std::any_of(first, end, fits);
  const auto count = static_cast<std::size_t>(std::count_if(first, end, fits));
  if (count == 0) return nullptr;
  auto chosen = std::find_if(first, end, fits);
  for (std::size_t left = choice_for(caller, count); left != 0; --left) {
    chosen = std::find_if(++chosen, end, fits);
  }
  return static_cast<stream_socket*>(chosen->second);
}

void stream_socket::enqueue(stream_end& arrived, std::shared_ptr<const address> caller) {
  waiting_.push({share_of(arrived), std::move(caller)});
  arrived.set_limits(limits());
  wake();
}

std::shared_ptr<stream_socket> stream_socket::accept() {
  if (waiting_.empty()) return nullptr;
  auto made = std::make_shared<stream_socket>(here_, family_);
  made->inherit_options(*this);
  const visitor first = waiting_.pop();
  made->local_ = first.end->local;
  made->unix_name_ = unix_name_;
  made->peer_unix_name_ = first.unix_name;
  made->attach(*first.end);
  here_.tell("accepts connection " + std::to_string(first.end->whole.number));
  return made;
}

}  // namespace evloom::detail::simulated
