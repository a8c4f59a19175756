// The public face of a session.
#include "session.hpp"

namespace evloom::tls {
namespace {

template <class T>
task<result<T>> refuse_as_closed() {
  co_return evloom::errc::closed;
}

std::string take_read_ahead(buffered_reader& plain) {
  std::string bytes(plain.buffered());
  plain.consume(bytes.size());
  return bytes;
}

}  // namespace

using detail::tls_session;

stream::stream() noexcept = default;
stream::stream(stream&&) noexcept = default;
stream& stream::operator=(stream&&) noexcept = default;
stream::~stream() = default;

task<result<std::size_t>> stream::read_some(mutable_buffer buffer) {
  return session_ ? session_->read_some(buffer) : refuse_as_closed<std::size_t>();
}

task<result<void>> stream::until_readable() {
  return session_ ? session_->until_readable() : refuse_as_closed<void>();
}

task<result<std::size_t>> stream::write_some(const_buffer buffer) {
  return session_ ? session_->write_some(buffer, false) : refuse_as_closed<std::size_t>();
}

task<result<void>> stream::write_all(const_buffer buffer) {
  return session_ ? session_->write_all(buffer, nullptr) : refuse_as_closed<void>();
}

task<result<void>> stream::write_all(const_buffer buffer, std::size_t& written) {
  written = 0;
  return session_ ? session_->write_all(buffer, &written) : refuse_as_closed<void>();
}

task<result<void>> stream::flush() {
  return session_ ? session_->flush() : refuse_as_closed<void>();
}

task<result<void>> stream::finish_writing() {
  return session_ ? session_->finish_writing() : refuse_as_closed<void>();
}

std::string stream::protocol() const { return session_ ? session_->engine().protocol() : ""; }
std::string stream::server_name() const { return session_ ? session_->engine().server_name() : ""; }
std::string stream::peer_subject() const {
  return session_ ? session_->engine().peer_subject() : "";
}
std::string stream::version() const { return session_ ? session_->engine().version() : ""; }
bool stream::resumed() const noexcept { return session_ && session_->engine().resumed(); }

task<result<stream>> accept(streams::any_stream lower, const server_context& context) {
  return tls_session::open(std::move(lower), context, std::nullopt, {});
}

task<result<stream>> accept(streams::any_stream lower, const server_context& context,
                            buffered_reader& plain) {
  return tls_session::open(std::move(lower), context, std::nullopt, take_read_ahead(plain));
}

task<result<stream>> connect(streams::any_stream lower, const client_context& context,
                             std::string_view name) {
  return tls_session::open(std::move(lower), context, std::string(name), {});
}

task<result<stream>> connect(streams::any_stream lower, const client_context& context,
                             std::string_view name, buffered_reader& plain) {
  return tls_session::open(std::move(lower), context, std::string(name), take_read_ahead(plain));
}

}  // namespace evloom::tls
