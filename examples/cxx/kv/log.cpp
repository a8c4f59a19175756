#include "kv/log.hpp"

#include <evloom/file_system.hpp>
#include <evloom/reader.hpp>
#include <span>

#include "kv/protocol.hpp"

namespace kv {
namespace {

using evloom::task;

constexpr std::size_t longest_record = longest_request + 256;
constexpr std::size_t sector_bytes = 512;

using word_list = std::span<const std::string_view>;

// FNV-1a. With the offset in it, a value that holds a copy of a record cannot pass for one.
std::string checksum(std::uint64_t offset, bool begins_group, word_list words) {
  std::uint32_t hash = 2166136261;
  const auto mix = [&](std::uint64_t part) {
    hash = (hash ^ static_cast<std::uint32_t>(part)) * 16777619;
  };
  mix(offset);
  mix(begins_group ? 1 : 0);
  for (const std::string_view word : words) {
    mix(word.size());
    for (const char byte : word) mix(static_cast<unsigned char>(byte));
  }
  return std::to_string(hash);
}

bool is_intact(std::uint64_t offset, bool begins_group, word_list record) {
  const bool known = (record.size() == 5 && record[0] == "SET" && parse_integer(record[3])) ||
                     (record.size() == 3 && record[0] == "DEL") ||
                     (record.size() == 3 && record[0] == "LOG" && record[1] == "1");
  return known && record.back() == checksum(offset, begins_group, record.first(record.size() - 1));
}

// Where `tail` first has nothing but zeros up to the end of a sector, or else its size.
std::size_t first_hole(std::uint64_t offset, std::string_view tail) {
  for (std::size_t at = 0; at < tail.size();) {
    const std::string_view part = tail.substr(at, sector_bytes - (offset + at) % sector_bytes);
    if (part.find_first_not_of('\0') == std::string_view::npos) return at;
    at += part.size();
  }
  return tail.size();
}

// Whether a crash during the last group's write explains the end of the file. A power cut may keep
// any of that group's sectors, and the rest read as zeros.
bool is_torn(std::uint64_t offset, std::string_view tail) {
  tail = tail.substr(0, tail.find_last_not_of('\0') + 1);
  // The first record is synced alone, so a file that starts with a hole is not ours.
  const std::size_t hole = offset == 0 ? tail.size() : first_hole(offset, tail);
  command record;
  const parsed first = parse_array(tail.substr(0, hole), longest_record, record);
  if (first.size != 0 || first.error != nullptr) return false;
  // A damaged length has whole records behind it, and an earlier group has a later one.
  for (std::size_t at = 0; (at = tail.find('*', at + 1)) != std::string_view::npos;) {
    if (!tail.substr(at).starts_with("*5\r") && !tail.substr(at).starts_with("*3\r")) continue;
    if (parse_array(tail.substr(at), longest_record, record).size == 0) continue;
    if (is_intact(offset + at, true, record.words)) return false;
    if (at < hole && is_intact(offset + at, false, record.words)) return false;
  }
  return true;
}

void restore(word_list record, store& items) {
  if (record[0] == "LOG") return;
  const moment expiry = record[0] == "SET" ? parse_integer(record[3]).value_or(never) : never;
  if (record[0] == "DEL" || (expiry != never && expiry < now())) return items.erase(record[1]);
  items.set(record[1], record[2], expiry);
}

}  // namespace

task<> write_log::replay(store& items) {
  evloom::file source = (co_await evloom::file::open(path_)).value(path_);
  evloom::buffered_reader input(source, 2 * longest_record);
  command record;
  evloom::result<void> filled;
  while (filled) {
    const std::size_t size = parse_array(input.buffered(), longest_record, record).size;
    if (size == 0) {
      filled = co_await input.fill();
      continue;
    }
    if (!is_intact(size_, false, record.words) && !is_intact(size_, true, record.words)) break;
    restore(record.words, items);
    input.consume(size);
    size_ += size;
  }
  while (filled) filled = co_await input.fill();
  if (filled.error() != evloom::errc::too_long) {
    if (filled.error() != evloom::errc::end_of_stream) filled.value(path_);
    if (is_torn(size_, input.buffered())) co_return;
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
  if (size_ == 0) {
    record({"LOG", "1"});
    const std::string heading = std::exchange(gathered_, {});
    has_gathered_.reset();
    (co_await file_.write_all(heading)).value(path_);
  }
  // The last run may have died before it synced what clients are about to read.
  (co_await file_.sync()).value(path_);
  const std::string folder = path_.substr(0, path_.rfind('/') + 1) + '.';
  (co_await evloom::file_system::sync_directory(folder)).value(folder);
  synced_size_ = size_;
}

void write_log::record(std::initializer_list<std::string_view> words) {
  const std::string sum = checksum(size_, gathered_.empty(), words);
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
