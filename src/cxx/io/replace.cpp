// Replacing a file: write a draft beside it, sync that, rename it, and sync the directory.
#include "evloom/compose.hpp"
#include "io/paths.hpp"

namespace evloom::file_system {
namespace {

using detail::as_status;
using detail::descriptor;

class replacement {
 public:
  explicit replacement(const std::string& path)
      : path_(path), folder_path_(path.substr(0, path.rfind('/') + 1)) {}

  task<result<void>> carry_out(const_buffer contents, mode_t permissions) {
    const result<status> old = co_await stat(path_);
    if (!old && old.error() != std::errc::no_such_file_or_directory) co_return old.error();
    if (old && old->kind == type::directory) co_return std::errc::is_a_directory;
    if (old && old->kind != type::file) co_return errc::not_a_regular_file;
    // Opened first, so that a directory that cannot be synced is found out before any change.
    const result<descriptor> folder = co_await in_thread(&replacement::open_folder, this);
    if (!folder) co_return folder.error();

    constexpr mode_t owner_only = 0600;
    result<file> draft = co_await create_draft(old ? owner_only : permissions);
    if (!draft) co_return draft.error();
    result<void> step = co_await draft->write_all(contents);
    // After writing, which would clear the set-user-ID bit.
    const auto copy_access = [&] { return outside_.copy_access(*state_of(*draft), *old); };
    if (step && old) step = as_status(co_await in_thread(copy_access));
    if (step) step = co_await draft->sync();
    if (step) step = co_await draft->close_checked();
    if (step) step = co_await rename(draft_path_, path_);
    if (!step) co_return step;

    draft_path_.clear();
    const auto sync_folder = [&] {
      return outside_.sync(*state_of(*folder), detail::sync_of::everything);
    };
    co_return as_status(co_await shield(in_thread(sync_folder)));
  }

  task<> discard_draft() {
    // The failure that left a draft is the one to report.
    if (!draft_path_.empty()) (void)co_await remove(draft_path_);
  }

 private:
  result<descriptor> open_folder() const {
    return detail::own<descriptor>(
        outside_.open_directory(folder_path_.empty() ? "." : folder_path_));
  }

  // The name does not contain the file's own, which may be as long as a name can be.
  task<result<file>> create_draft(mode_t permissions) {
    constexpr int most_tries = 1000;
    for (int tries = 1;; ++tries) {
      std::string name = folder_path_ + ".evloom-" +
                         std::to_string(loop_clock::now().time_since_epoch().count()) + '-' +
                         std::to_string(tries) + ".tmp";
      result<file> made = co_await file::open(name, open_mode::create_new, permissions);
      // Opening can fail after it has created the file.
      if (made.error() != std::errc::file_exists) draft_path_ = std::move(name);
      if (made.error() != std::errc::file_exists || tries == most_tries) co_return made;
    }
  }

  detail::world& outside_ = detail::current_world();
  const std::string& path_;
  // Empty, or with a slash at its end.
  std::string folder_path_;
  // Empty unless the draft may exist.
  std::string draft_path_;
};

}  // namespace

task<result<void>> replace(std::string path, const_buffer contents, mode_t permissions) {
  replacement work(path);
  co_return co_await with_cleanup(work.carry_out(contents, permissions), work.discard_draft());
}

}  // namespace evloom::file_system
