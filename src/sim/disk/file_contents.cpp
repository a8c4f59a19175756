#include "sim/disk/file_contents.hpp"

namespace evloom::detail::simulated {
namespace {

// Past this the oldest changes reach the disk by themselves, as a kernel's dirty pages do.
constexpr std::uint64_t most_unsynced_bytes = std::uint64_t{64} << 20;
constexpr std::size_t sector_bytes = 512;

void grow(std::string& image, std::uint64_t size) {
  if (image.size() < size) image.resize(size);
}

void overwrite(std::string& image, std::uint64_t offset, std::string_view bytes) {
  if (bytes.empty()) return;
  grow(image, offset + bytes.size());
  bytes.copy(image.data() + offset, bytes.size());
}

}  // namespace

void file_contents::write(std::uint64_t offset, std::string_view bytes) {
  overwrite(current_, offset, bytes);
  if (!bytes.empty()) record({offset, std::string(bytes)});
}

void file_contents::resize(std::uint64_t size) {
  if (size == current_.size()) return;
  current_.resize(size);
  record({size, {}});
}

void file_contents::record(change made) {
  unsynced_bytes_ += sizeof made + made.bytes.size();
  unsynced_.push(std::move(made));
  while (unsynced_bytes_ > most_unsynced_bytes) make_durable(settled_ + 1);
}

file_contents::change file_contents::take_oldest() noexcept {
  ++settled_;
  unsynced_bytes_ -= sizeof(change) + unsynced_.front().bytes.size();
  return unsynced_.pop();
}

void file_contents::make_durable(std::uint64_t mark) {
  while (settled_ < mark) {
    const change oldest = take_oldest();
    if (oldest.bytes.empty()) durable_.resize(oldest.offset);
    overwrite(durable_, oldest.offset, oldest.bytes);
  }
}

void file_contents::forget_changes() noexcept {
  while (!unsynced_.empty()) take_oldest();
}

void file_contents::keep_prefix(dice& fate, std::size_t atomic_bytes) {
  make_durable(settled_ + fate.below(unsynced_.size()));
  const change torn = take_oldest();
  if (torn.bytes.empty()) return;
  const std::uint64_t cut = torn.offset + fate.below(torn.bytes.size());
  const std::uint64_t end = std::max(cut - cut % atomic_bytes, torn.offset);
  overwrite(durable_, torn.offset, std::string_view(torn.bytes).substr(0, end - torn.offset));
  // The size may have reached the disk before the data.
  if (fate.one_in(3)) grow(durable_, torn.offset + torn.bytes.size());
}

void file_contents::keep_scattered(dice& fate, std::size_t atomic_bytes) {
  const std::size_t unit = (sector_bytes + atomic_bytes - 1) / atomic_bytes * atomic_bytes;
  while (!unsynced_.empty()) {
    const change next = take_oldest();
    if (next.bytes.empty() && fate.one_in(2)) durable_.resize(next.offset);
    for (std::size_t done = 0; done < next.bytes.size();) {
      const std::uint64_t offset = next.offset + done;
      const auto piece = std::string_view(next.bytes).substr(done, unit - offset % unit);
      if (fate.one_in(2)) overwrite(durable_, offset, piece);
      done += piece.size();
    }
  }
}

const char* file_contents::crash(dice& fate, const sim::disk_options& settings) {
  const char* verdict = nullptr;
  if (!unsynced_.empty()) {
    switch (fate.below(settings.keeps_order ? 3 : 4)) {
      case 0: verdict = "loses its unsynced changes"; break;
      case 1:
        make_durable(mark());
        verdict = "keeps its unsynced changes";
        break;
      case 2:
        keep_prefix(fate, settings.atomic_bytes);
        verdict = "keeps its unsynced changes only up to some point";
        break;
      default:
        keep_scattered(fate, settings.atomic_bytes);
        verdict = "keeps scattered parts of its unsynced changes";
    }
  }
  forget_changes();
  current_ = durable_;
  return verdict;
}

}  // namespace evloom::detail::simulated
