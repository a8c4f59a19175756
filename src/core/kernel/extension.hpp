// How an optional watcher type joins a loop. It keeps its state in a class derived from
// `extension`, which its first start creates, and overrides the hooks that concern it. The loop
// knows no more of it than that, so a type that is not used costs nothing and can be left out.
#pragma once

#include "core/base/timer_tree.hpp"
#include "core/base/watcher.hpp"
#include "sys/memory.hpp"

namespace evloom::core {

struct loop;

// The parts of every iteration that an extension can ask to take part in.
enum class duty : uint8_t { work_before_poll, keep_deadlines };

// A derived class names its slot with `static constexpr kind type`. (Pure virtual functions and
// virtual destructors would need the C++ runtime.)
class extension {
 public:
  using any_function = void (*)();

  explicit extension(loop& owner) : owner_(owner) {}
  extension(const extension&) = delete;
  extension& operator=(const extension&) = delete;

  // ---- For every extension ----

  // Frees it. The program's watchers may be freed already, and a parent may share its descriptors.
  virtual void destroy() {}
  // Passes on each active watcher.
  virtual void visit(const visitor& /*each*/) {}
  virtual void verify() {}
  // The program's function, where the watcher's callback is one of the extension's that calls it.
  virtual any_function callback_behind(const ev_watcher* /*watcher*/) { return nullptr; }

  // The process is a new one. `announced` means that the program has said so.
  virtual void note_fork(bool /*announced*/) {}
  // A rebuild closes all descriptors first, so that their numbers are free for the new ones.
  virtual void close_descriptors() {}
  virtual void reopen_descriptors() {}
  virtual void note_clock_step() {}
  // Somebody has raised wake_word::flagged, perhaps for another extension.
  virtual void collect_flags() {}

  // ---- While it has duty::work_before_poll ----

  virtual bool has_work() { return false; }
  // It may invoke callbacks.
  virtual void work() {}

  // ---- While it has duty::keep_deadlines. Times are on the monotonic clock. ----

  // Nothing is due before this.
  virtual double deadline() { return never; }
  // As timer_tree's tighten and is_crowded.
  virtual bool tighten(int /*steps*/) { return true; }
  virtual bool is_crowded(double /*limit*/, int /*count*/) { return false; }
  // Queues what is due. Returns true if there was any.
  virtual bool expire() { return false; }

 protected:
  ~extension() = default;

  loop& owner_;
};

// One slot for each kind. A type may be built on those before it, so those outlive it.
class extension_slots {
 public:
  // Null until it has been obtained.
  template <class Extension>
  Extension* find() const {
    return static_cast<Extension*>(slots_[index_of(Extension::type)]);
  }

  // Null for want of memory.
  template <class Extension>
  Extension* obtain(loop& owner) {
    extension*& slot = slots_[index_of(Extension::type)];
    if (!slot && (slot = sys::create<Extension>(owner))) present_ |= bit_of(Extension::type);
    return static_cast<Extension*>(slot);
  }

  void destroy_all() {
    for (unsigned index = kind_count; index-- > 0;) {
      if (slots_[index]) slots_[index]->destroy();
      slots_[index] = nullptr;
    }
    *this = {};
  }

  template <class Visit>
  void for_each(Visit visit) const {
    for_each_in(present_, visit);
  }

  void tell_all(void (extension::*hook)()) const {
    for_each([hook](extension& each) { (each.*hook)(); });
  }

  void assign(duty task, kind type, bool has_it) {
    debug_require(present_ & bit_of(type), "only an extension that exists has a duty");
    unsigned& holders = duties_[static_cast<int>(task)];
    holders = has_it ? holders | bit_of(type) : holders & ~bit_of(type);
  }

  bool any_with(duty task) const { return duties_[static_cast<int>(task)] != 0; }

  template <class Visit>
  void for_each_with(duty task, Visit visit) const {
    for_each_in(duties_[static_cast<int>(task)], visit);
  }

  bool have_work() const {
    bool found = false;
    for_each_with(duty::work_before_poll, [&](extension& each) { found |= each.has_work(); });
    return found;
  }

 private:
  static constexpr unsigned index_of(kind type) { return static_cast<unsigned>(type); }
  static constexpr unsigned bit_of(kind type) { return 1U << index_of(type); }

  // A callback can destroy the default loop, which empties the slots.
  template <class Visit>
  void for_each_in(unsigned bits, Visit visit) const {
    for (; bits; bits &= bits - 1) {
      if (extension* each = slots_[__builtin_ctz(bits)]) visit(*each);
    }
  }

  unsigned duties_[2] = {};
  unsigned present_ = 0;
  extension* slots_[kind_count] = {};
};

}  // namespace evloom::core
