#include "kv/log.hpp"

#include <evloom/file_system.hpp>
#include <evloom/reader.hpp>
#include <span>

#include "kv/protocol.hpp"

namespace kv {
namespace {

using evloom::task;

constexpr std::size_t longest_record = longest_request + 256;

// FNV-1a. With the offset in it, a value that holds a copy of a record cannot pass for one.
std::string checksum(std::uint64_t offset, std::span<const std::string_view> words) {
  std::uint32_t hash = 2166136261;
  const auto mix = [&](std::uint64_t part) {
    hash = (hash ^ static_cast<std::uint32_t>(part)) * 16777619;
  };
  mix(offset);
  for (const std::string_view word : words) {
    mix(word.size());
    for (const char byte : word) mix(static_cast<unsigned char>(byte));
  }
  return std::to_string(hash);
}

bool is_intact(std::uint64_t offset, std::span<const std::string_view> words) {
  const bool known = (words.size() == 5 && words[0] == "SET" && parse_integer(words[3])) ||
                     (words.size() == 3 && words[0] == "DEL");
  return known && words.back() == checksum(offset, words.first(words.size() - 1));
}

// Whether the end of the file is the beginning of one record, and no more.
bool is_torn(std::uint64_t offset, std::string_view tail) {
  // A power cut can leave a file longer than what reached the disk, and the rest reads as zeros.
  tail = tail.substr(0, tail.find_last_not_of('\0') + 1);
  command record;
  const parsed first = parse_array(tail, longest_record, record);
  if (first.size != 0 || first.error != nullptr) return false;
  // A damaged length looks the same, but has whole records behind it.
  for (std::size_t at = 0; (at = tail.find("\n*", at)) != std::string_view::npos;) {
    ++at;
    if (!tail.substr(at).starts_with("*5\r") && !tail.substr(at).starts_with("*3\r")) continue;
    const bool whole = parse_array(tail.substr(at), longest_record, record).size != 0;
    if (whole && is_intact(offset + at, record.words)) return false;
  }
  return true;
}

}  // namespace

task<> write_log::replay(store& items) {
  evloom::file source = (co_await evloom::file::open(path_)).value(path_);
  evloom::buffered_reader input(source, 2 * longest_record);
  command record;
  const std::vector<std::string_view>& words = record.words;
  for (;;) {
    const parsed found = parse_array(input.buffered(), longest_record, record);
    if (found.size == 0) {
      const evloom::result<void> filled = co_await input.fill();
      if (filled) continue;
      if (filled.error() == evloom::errc::too_long) break;
      if (filled.error() != evloom::errc::end_of_stream) filled.value(path_);
      if (is_torn(size_, input.buffered())) co_return;
      break;
    }
    if (!is_intact(size_, words)) break;
    const moment expiry = words[0] == "SET" ? parse_integer(words[3]).value_or(never) : never;
    if (words[0] == "DEL" || (expiry != never && expiry < now())) {
      items.erase(words[1]);
    } else {
      items.set(words[1], words[2], expiry);
    }
    input.consume(found.size);
    size_ += found.size;
  }
  throw std::runtime_error(path_ + ": the record at byte " + std::to_string(size_) +
                           " is damaged, or this is not a log of kv's");
}

task<> write_log::open(std::string path, store& items) {
  path_ = std::move(path);
  file_ = (co_await evloom::file::open(path_, evloom::open_mode::append)).value(path_);
  if (file_.stat().value(path_).kind != evloom::file_system::type::file) {
    throw std::runtime_error(path_ + ": not a regular file");
  }
  co_await replay(items);
  (co_await file_.truncate(size_)).value(path_);
  // The last run may have died before it synced what clients are about to read.
  (co_await file_.sync()).value(path_);
  const std::string folder = path_.substr(0, path_.rfind('/') + 1) + '.';
  (co_await evloom::file_system::sync_directory(folder)).value(folder);
  synced_size_ = size_;
}

void write_log::record(std::initializer_list<std::string_view> words) {
  const std::string sum = checksum(size_, words);
  // Taken first, so that a lack of memory cannot leave half a record.
  constexpr std::size_t most_framing = 128;
  std::size_t needed = gathered_.size() + most_framing;
  for (const std::string_view word : words) needed += word.size();
  if (needed > gathered_.capacity()) gathered_.reserve(std::max(needed, 2 * gathered_.size()));

  const std::size_t before = gathered_.size();
  const number_line count('*', static_cast<std::int64_t>(words.size() + 1));
  gathered_.append(count.data(), count.size());
  for (const std::string_view word : words) append_bulk(gathered_, word);
  append_bulk(gathered_, sum);
  size_ += gathered_.size() - before;
  has_gathered_.set();
}

void write_log::record_set(std::string_view key, std::string_view value, moment expiry) {
  if (is_open()) record({"SET", key, value, std::to_string(expiry)});
}

void write_log::record_delete(std::string_view key) {
  if (is_open()) record({"DEL", key});
}

task<> write_log::until_synced() {
  for (const std::uint64_t wanted = size_; synced_size_ < wanted;) co_await has_synced_.wait();
}

task<> write_log::commit_groups() {
  for (;;) {
    co_await has_gathered_.wait();
    // The other clients of this iteration join the group.
    co_await evloom::yield();
    has_gathered_.reset();
    const std::string group = std::exchange(gathered_, {});
    (co_await file_.write_all(group)).value(path_);
    (co_await file_.sync_data()).value(path_);
    synced_size_ += group.size();
    has_synced_.set();
    has_synced_.reset();
  }
}

}  // namespace kv
