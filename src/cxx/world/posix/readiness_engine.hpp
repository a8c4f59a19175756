// Makes the system call, and waits in the loop if it would block. Files go to the pool.
#pragma once

#include "runtime/thread_pool.hpp"
#include "world/posix/conduits.hpp"
#include "world/seam.hpp"

namespace evloom::detail {

class readiness_engine final : public io_engine {
 public:
  explicit readiness_engine(loop_parts& parts) noexcept : parts_(parts) {}
  ~readiness_engine() override;

  engine kind() noexcept override { return engine::readiness; }
  bool insist_on_readiness() noexcept override { return true; }
  bool submit(io_request& request, bool overdue) noexcept override;
  void withdraw(io_request& request) noexcept override;
  void submit(job& work) override;
  bool withdraw(job& work) noexcept override;
  conduit* borrow_conduit() noexcept override { return conduits_.borrow(); }

 private:
  void abandon_inherited_pool() noexcept;

  loop_parts& parts_;
  std::unique_ptr<thread_pool> pool_;
  conduit_pool conduits_;
};

}  // namespace evloom::detail
