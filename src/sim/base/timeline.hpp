// The one clock of a simulation, and all that is due to happen.
#pragma once

#include <functional>
#include <vector>

#include "sim/base/roster.hpp"
#include "sim/base/ticks.hpp"

namespace evloom::detail::simulated {

class timeline;

// A simulation is idle while all its appointments are `waiting`.
enum class urgency : std::uint8_t { waiting, under_way };

// It is withdrawn when it is destroyed.
class appointment {
 public:
  appointment() noexcept = default;
  appointment(const appointment&) = delete;
  appointment& operator=(const appointment&) = delete;

  bool is_set() const noexcept { return line_ != nullptr; }
  void withdraw() noexcept;

 protected:
  ~appointment() { withdraw(); }

 private:
  friend timeline;

  // It has been withdrawn by now, and may destroy itself.
  virtual void on_due() = 0;

  timeline* line_ = nullptr;
  std::uint32_t place_ = 0;
  urgency urgency_ = urgency::waiting;
};

// An appointment that is a member of the object that it calls.
template <class Owner, void (Owner::*Action)()>
class reminder final : public appointment {
 public:
  explicit reminder(Owner& owner) noexcept : owner_(owner) {}

 private:
  void on_due() override { (owner_.*Action)(); }

  Owner& owner_;
};

class timeline {
 public:
  timeline() noexcept = default;
  timeline(const timeline&) = delete;
  timeline& operator=(const timeline&) = delete;
  ~timeline() { clear(); }

  ticks now() const noexcept { return now_; }
  // `never` if there is none.
  ticks next() const noexcept { return heap_.empty() ? never : heap_.front().when; }
  bool has_work_under_way() const noexcept { return under_way_ != 0; }

  // Replaces its earlier time. Those of one time are kept in the order in which they were set.
  void set(appointment& each, ticks when, urgency kind);
  void after(ticks delay, urgency kind, std::function<void()> action);

  // Keeps every appointment of that time, which is no later than next().
  void advance_to(ticks when);
  void clear() noexcept;

 private:
  friend appointment;
  class one_off;

  struct entry {
    bool precedes(const entry& other) const noexcept {
      return when != other.when ? when < other.when : order < other.order;
    }

    ticks when;
    std::uint64_t order;
    appointment* what;
  };

  void remove(appointment& each) noexcept;
  void put(std::size_t place, const entry& moved) noexcept;
  void settle(std::size_t place, const entry& moved) noexcept;

  ticks now_ = 0;
  std::uint64_t next_order_ = 0;
  std::size_t under_way_ = 0;
  std::vector<entry> heap_;
  roster<one_off> one_offs_;
};

inline void appointment::withdraw() noexcept {
  if (is_set()) line_->remove(*this);
}

}  // namespace evloom::detail::simulated
