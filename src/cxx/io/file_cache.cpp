// An entry is never renewed: opening the path again costs about what checking it would. So entries
// leave in the order in which they came, and a hit changes nothing but a count.
#include <unordered_map>

#include "evloom/detail/watcher.hpp"
#include "io/paths.hpp"
#include "runtime/timers.hpp"

namespace evloom {
namespace detail {

using file_system::cached_file;

struct cache_entry : link {
  std::string path;
  deadline stale_at;
  file source;
  file_system::status status;
  std::optional<std::string> contents;
  std::size_t shares = 0;
};

class file_cache final : private resident {
 public:
  file_cache(file_system::directory root, const file_system::cache_options& options)
      : root_(std::move(root)), options_(options) {
    sweeper_.data = this;
    sweeper_.cb = [](struct ev_loop*, ev_timer* timer, int) {
      owner_of<file_cache>(timer).sweep();
    };
  }
  file_cache(const file_cache&) = delete;
  file_cache& operator=(const file_cache&) = delete;
  ~file_cache() { clear(); }

  std::optional<cached_file> find(std::string_view path) const noexcept {
    const auto found = by_path_.find(path);
    if (found == by_path_.end() || is_stale(*found->second.entry_)) return std::nullopt;
    return found->second;
  }

  task<result<cached_file>> load(std::string_view path) {
    const cached_file share(*new cache_entry);
    cache_entry& entry = *share.entry_;
    entry.path = path;
    entry.stale_at = loop_clock::now() + options_.fresh_for;
    result<file> source = co_await open_beneath(root_.handle_, entry.path, &entry.status);
    if (lacks_descriptors(source.error()) && !by_path_.empty()) {
      clear();
      source = co_await open_beneath(root_.handle_, entry.path, &entry.status);
    }
    if (!source) co_return source.error();
    entry.source = std::move(*source);
    if (entry.status.size <= options_.largest_contents) {
      std::string bytes(entry.status.size, '\0');
      const result<std::size_t> count = co_await entry.source.read_at(0, bytes);
      if (!count && count.error() != errc::end_of_stream) co_return count.error();
      // The file may have shrunk since it was opened.
      bytes.resize(count.value_or(0));
      entry.status.size = bytes.size();
      entry.contents = std::move(bytes);
    }
    keep(share);
    co_return share;
  }

 private:
  static bool is_stale(const cache_entry& entry) noexcept {
    return !(loop_clock::now() < entry.stale_at);
  }

  static bool lacks_descriptors(std::error_code error) noexcept {
    return error == std::errc::too_many_files_open ||
           error == std::errc::too_many_files_open_in_system;
  }

  cache_entry& oldest() const noexcept { return *static_cast<cache_entry*>(by_age_.after()); }

  void drop(std::string_view path) noexcept {
    const auto found = by_path_.find(path);
    if (found == by_path_.end()) return;
    found->second.entry_->unlink();
    by_path_.erase(found);
  }

  void keep(const cached_file& share) {
    cache_entry& entry = *share.entry_;
    if (options_.most_files == 0 || is_stale(entry) || !start_sweeping()) return;
    drop(entry.path);
    if (by_path_.size() == options_.most_files) drop(oldest().path);
    by_path_.emplace(entry.path, share);
    by_age_.push_back(entry);
  }

  void sweep() noexcept {
    while (!by_age_.alone() && is_stale(oldest())) drop(oldest().path);
    if (by_age_.alone()) clear();
  }

  bool start_sweeping() noexcept {
    if (host_ != nullptr) return true;
    constexpr double shortest_interval_seconds = 0.01;
    const double interval =
        std::max(clamp_seconds(options_.fresh_for.count()), shortest_interval_seconds);
    loop_parts& current = *loop_parts::current();
    ev_timer_set(&sweeper_, interval, interval);
    ev_timer_start(current.use_native(), &sweeper_);
    if (sweeper_.active == 0) {
      ev_clear_pending(current.native, &sweeper_);
      return false;
    }
    ev_unref(current.native);
    current.residents.push_back(*this);
    host_ = &current;
    return true;
  }

  // The sweeper runs only while there are entries.
  void clear() noexcept {
    while (!by_age_.alone()) drop(oldest().path);
    if (host_ == nullptr) return;
    ev_ref(host_->native);
    ev_timer_stop(std::exchange(host_, nullptr)->native, &sweeper_);
    unlink();
  }

  void on_loop_end(bool /*destroys_native*/) noexcept override { clear(); }

  file_system::directory root_;
  file_system::cache_options options_;
  link by_age_;
  // Each key is its entry's path.
  std::unordered_map<std::string_view, cached_file> by_path_;
  ev_timer sweeper_{};
  loop_parts* host_ = nullptr;
};

}  // namespace detail

namespace file_system {

cached_file::cached_file(detail::cache_entry& entry) noexcept : entry_(&entry) { ++entry.shares; }

cached_file::cached_file(const cached_file& other) noexcept : cached_file(*other.entry_) {}

cached_file::~cached_file() {
  if (--entry_->shares == 0) delete entry_;
}

const status& cached_file::stat() const noexcept { return entry_->status; }

std::optional<std::string_view> cached_file::contents() const noexcept { return entry_->contents; }

file& cached_file::source() const noexcept { return entry_->source; }

cache::cache(directory root, const cache_options& options)
    : state_(std::make_unique<detail::file_cache>(std::move(root), options)) {}

cache::~cache() = default;

task<result<cached_file>> cache::open(std::string_view path) {
  if (const std::optional<cached_file> hit = state_->find(path)) co_return *hit;
  co_return co_await state_->load(path);
}

}  // namespace file_system
}  // namespace evloom
