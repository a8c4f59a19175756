#pragma once

#include <unordered_map>

#include "sim/host/host_world.hpp"

namespace evloom::detail::simulated {

// Repeats a request's call when its resource has changed, and runs blocking work at seeded moments.
// Nothing ends outside `serve`, which is part of the host's turn, so a paused host learns nothing.
class host_engine final : public io_engine {
 public:
  explicit host_engine(incarnation& owner) noexcept;
  ~host_engine() override;

  void wake(handle& changed) noexcept;
  void serve() noexcept;
  bool has_work() const noexcept { return !woken_.empty() || !due_.empty(); }
  std::size_t job_count() const noexcept { return job_count_; }

  engine kind() noexcept override { return engine::readiness; }
  bool insist_on_readiness() noexcept override { return true; }
  bool submit(io_request& request, bool overdue) noexcept override;
  void withdraw(io_request& request) noexcept override;
  void submit(job& work) override;
  bool withdraw(job& work) noexcept override;
  conduit* borrow_conduit() noexcept override { return nullptr; }

 private:
  class errand;

  void send_off(io_request* request, job* work);
  bool recall(const void* subject) noexcept;
  void carry_on(errand& due) noexcept;
  void finish(errand& done) noexcept;

  incarnation& owner_;
  roster<handle, host_engine> woken_;
  roster<errand, host_engine> due_;
  roster<errand> errands_;
  // For finding one. Its order is never used.
  std::unordered_map<const void*, errand*> by_subject_;
  std::size_t job_count_ = 0;
};

}  // namespace evloom::detail::simulated
