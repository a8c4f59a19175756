#include "world/posix/file_job.hpp"

#include "world/posix/extras.hpp"

namespace evloom::detail {
namespace {

// The mailbox needs `next`, which the descriptor's line is using, so a proxy goes instead.
class file_job final : public operation, public job {
 public:
  static void* operator new(std::size_t size) { return allocate_frame(size); }
  static void operator delete(void* proxy) noexcept { free_frame(proxy, sizeof(file_job)); }

  explicit file_job(io_request& request) noexcept
      : request_(request), has_taken_bytes_(request.moved != 0) {
    runs_on = request.runs_on;
  }

  void withdraw() noexcept {
    if (!has_taken_bytes_ && loop_parts::of(*this).io->withdraw(*this)) end(false);
  }

 private:
  phase on_start() noexcept override { return phase::running; }
  std::string label() const override { return {}; }

  void work() noexcept override {
    outcome made = 0;
    do {
      made = request_.call();
    } while (made == -EINTR || !request_.account(made));
  }

  void hand_back() noexcept override { runs_on->post_return(*this); }
  void on_return() noexcept override { end(true); }

  void end(bool carried_out) noexcept {
    io_request& request = request_;
    runs_on->settle_return(awaited::work);
    delete this;
    conclude(request, carried_out);
  }

  io_request& request_;
  // From the cache, so that it is too late to withdraw.
  bool has_taken_bytes_;
};

}  // namespace

bool submit_to_file(io_request& request) noexcept {
  if (request.kind == io_kind::until_readable) return true;
  if (request.kind == io_kind::read_some && attempt_from_cache(static_cast<transfer&>(request))) {
    return true;
  }
  posix_extras* const extras = posix_extras::of(*request.target);
  if (extras == nullptr) return request.account(-ENOMEM);
  try {
    auto proxy = std::make_unique<file_job>(request);
    request.place = io_place::pool;
    loop_parts::of(request).io->submit(*proxy);
    request.runs_on->expect_return(awaited::work);
    extras->file_job = proxy.release();
    return false;
  } catch (const std::system_error& refused) {
    return request.account(-refused.code().value());
  } catch (const std::bad_alloc&) {
    return request.account(-ENOMEM);
  }
}

void withdraw_from_file(io_request& request) noexcept {
  static_cast<file_job*>(posix_extras::existing(*request.target)->file_job)->withdraw();
}

}  // namespace evloom::detail
