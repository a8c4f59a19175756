#include "sim/disk/drive.hpp"

namespace evloom::detail::simulated {

disk_file::disk_file(drive& owner, inode_ref opened_inode, std::string path,
                     open_mode mode) noexcept
    : subject(std::move(opened_inode)), drive_(owner), path_(std::move(path)), mode_(mode) {
  ++subject->users;
}

disk_file::~disk_file() { drive_.release(*subject); }

outcome disk_file::read(mutable_buffer buffer) {
  const outcome made = read_at(position, buffer);
  if (made > 0) position += static_cast<std::uint64_t>(made);
  return made;
}

outcome disk_file::read_at(std::uint64_t offset, mutable_buffer buffer) {
  if (offset > INT64_MAX) return -EINVAL;
  if (mode_ != open_mode::read && mode_ != open_mode::update) return -EBADF;
  if (subject->is_directory()) return -EISDIR;
  drive_.charge(drive_.settings.latency);
  if (drive_.fails("reading " + path_)) return -EIO;
  const std::string& bytes = subject->contents.bytes();
  if (offset >= bytes.size()) return 0;
  return static_cast<outcome>(
      bytes.copy(reinterpret_cast<char*>(buffer.data()), buffer.size(), offset));
}

outcome disk_file::write(std::span<const const_buffer> parts, std::size_t skipped) {
  if (mode_ == open_mode::read) return -EBADF;
  const std::uint64_t offset =
      mode_ == open_mode::append ? subject->contents.bytes().size() : position;
  const outcome made = drive_.write(*subject, path_, offset, joined(parts, skipped));
  if (made > 0) position = offset + static_cast<std::uint64_t>(made);
  return made;
}

outcome disk_file::write_at(std::uint64_t offset, std::string_view bytes) {
  if (offset > INT64_MAX) return -EFBIG;
  if (mode_ == open_mode::append) return -EINVAL;
  if (mode_ == open_mode::read) return -EBADF;
  return drive_.write(*subject, path_, offset, bytes);
}

outcome disk_file::truncate(std::uint64_t size) {
  if (size > INT64_MAX) return -EFBIG;
  return mode_ == open_mode::read ? -EINVAL : drive_.resize(*subject, path_, size);
}

outcome disk_file::sync() { return drive_.sync(subject, path_); }

}  // namespace evloom::detail::simulated
