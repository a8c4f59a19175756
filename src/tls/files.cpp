#include "files.hpp"

#include <array>
#include <cerrno>
#include <cstdio>

#include "simulated_host.hpp"

namespace evloom::tls {
namespace {

constexpr std::size_t largest_file_bytes = 16 << 20;

void append(BIO* text, char* piece, std::size_t count, const std::string& file) {
  const bool fits = BIO_ctrl_pending(text) + count <= largest_file_bytes;
  const int stored = fits ? BIO_write(text, piece, static_cast<int>(count)) : 0;
  OPENSSL_cleanse(piece, count);
  if (!fits) fail_to_load({EFBIG, std::system_category()}, file);
  if (count != 0 && stored <= 0) throw std::bad_alloc();
}

// OpenSSL's own file reader takes a folder for an empty file, and reads a device for ever.
void read_real_file(const std::string& file, BIO* text) {
  const auto close = [](std::FILE* opened) { std::fclose(opened); };
  const std::unique_ptr<std::FILE, decltype(close)> source(std::fopen(file.c_str(), "re"));
  if (!source) fail_to_load({errno, std::system_category()}, file);
  std::setvbuf(source.get(), nullptr, _IONBF, 0);

  std::array<char, 4096> piece{};
  while (std::feof(source.get()) == 0) {
    const std::size_t count = std::fread(piece.data(), 1, piece.size(), source.get());
    if (std::ferror(source.get()) != 0) fail_to_load({errno, std::system_category()}, file);
    append(text, piece.data(), count, file);
  }
}

owned<BIO> read_file(const std::string& file) {
  if (file.find('\0') != std::string::npos) fail_to_load({EINVAL, std::system_category()}, file);
  // Secure memory is wiped when it is freed.
  owned<BIO> text = own(BIO_new(BIO_s_secmem()));
  if (const simulated_host* const host = simulated_host::current()) {
    result<std::string> whole = host->read_file(file);
    if (!whole) fail_to_load(whole.error(), file);
    append(text.get(), whole->data(), whole->size(), file);
  } else {
    read_real_file(file, text.get());
  }
  return text;
}

}  // namespace

void fail_to_load(std::error_code error, const std::string& file) {
  ERR_clear_error();
  throw load_failure{error, file};
}

owned<BIO> file_set::open(const std::string& file) {
  auto found = texts_.find(file);
  if (found == texts_.end()) found = texts_.emplace(file, read_file(file)).first;
  char* start = nullptr;
  const long size = BIO_get_mem_data(found->second.get(), &start);
  return own(BIO_new_mem_buf(size != 0 ? start : "", static_cast<int>(size)));
}

}  // namespace evloom::tls
