#include "core/kernel/io_table.hpp"

#include "core/kernel/internal_fd.hpp"

namespace evloom::core {
namespace {

using backend::descriptor;

// Numbers below this may size the table unchecked, so they need not be open until the next poll.
constexpr int always_plausible_fd = 1024;

ev_io* next_in_chain(const ev_io* watcher) { return as<ev_io>(watcher->next); }

constexpr int mask_bits = 4;

// Every set of io_events but the empty one.
constexpr uint8_t masks[] = {1, 2, 3, EVX_URGENT, EVX_URGENT | 1, EVX_URGENT | 2, EVX_URGENT | 3};

constexpr uint64_t crowd_key(int fd, int events) {
  return static_cast<uint64_t>(fd) << mask_bits | (events & io_events);
}

constexpr int fd_in(uint64_t key) { return static_cast<int>(key >> mask_bits); }

cause cause_for(int errnum) {
  return errnum == EBADF ? cause::bad_descriptor : cause::refused_descriptor;
}

}  // namespace

void io_table::mark_changed(int fd) {
  descriptor& entry = descriptors[fd];
  if (entry.changed) return;
  entry.changed = true;
  entry.next_changed = first_changed_;
  first_changed_ = fd;
  outer_.alert();
}

void io_table::enlist(descriptor& entry, ev_io* watcher) {
  if (watcher->events & EV__IOFDSET) entry.fresh = true;
  watcher->events &= io_events;
  ledger_.admit(base(watcher));
  if (!is_spilled(base(watcher))) [[likely]]
    set_spare_word(watcher, watcher->fd);
  mark_changed(watcher->fd);
}

void io_table::start(ev_io* watcher) {
  if (watcher->active) return;
  const int fd = watcher->fd;
  if (!covers(fd) || (watcher->events & ~(io_events | EV__IOFDSET))) [[unlikely]] {
    return start_in_general(watcher);
  }
  descriptor& entry = descriptors[fd];
  const ev_io* first = entry.watchers;
  if (entry.crowded || entry.internal || (first && (first == watcher || first->next))) {
    return start_in_general(watcher);
  }
  watcher->next = as<ev_watcher_list>(entry.watchers);
  watcher->active = 1;
  entry.watchers = watcher;
  enlist(entry, watcher);
}

void io_table::start_in_general(ev_io* watcher) {
  const auto refuse = [&](cause failure, int errnum) {
    ledger_.fail(base(watcher), kind::io, failure, errnum);
  };
  const int fd = watcher->fd;
  if (watcher->events & ~(io_events | EV__IOFDSET)) return refuse(cause::bad_mask, EINVAL);
  if (fd < 0) return refuse(cause::bad_descriptor, EBADF);
  if (!covers(fd)) {
    const bool must_grow = static_cast<uint32_t>(fd) >= descriptors.capacity();
    if (must_grow && fd >= always_plausible_fd && !sys::is_open_descriptor(fd))
      return refuse(cause::bad_descriptor, EBADF);
    if (!descriptors.reserve(size_t{1} + fd) || !descriptors.extend(descriptors.capacity())) {
      return refuse(cause::no_memory, ENOMEM);
    }
  }
  descriptor& entry = descriptors[fd];
  if (entry.internal) {
    if (internal_fd::of(entry.watchers).descriptor().is_still_ours())
      return refuse(cause::bad_descriptor, EBADF);
    entry.internal = false;
    chores_.add(chore::rebuild);
  }

  // A watcher that was initialised again while active would turn its chain into a circle.
  if (!entry.crowded && unlink(fd, watcher)) ledger_.retire();
  int chained = 0;
  for (const ev_io* each = entry.watchers; each; each = next_in_chain(each)) ++chained;
  if (entry.crowded || chained >= longest_chain) {
    if (!gather_crowd(fd)) return refuse(cause::no_memory, ENOMEM);
    watcher->active = crowds_->insert_reserved(crowd_key(fd, watcher->events), watcher);
  } else {
    watcher->next = as<ev_watcher_list>(entry.watchers);
    watcher->active = 1;
    entry.watchers = watcher;
  }
  enlist(entry, watcher);
}

// Moves the chain, if there still is one, into the crowd, and makes room for one more.
bool io_table::gather_crowd(int fd) {
  if (!crowds_) crowds_ = sys::create<keyed_lists>();
  descriptor& entry = descriptors[fd];
  if (!crowds_ || !crowds_->reserve_more(entry.crowded ? 1 : longest_chain + 1)) return false;
  ev_io* chain[longest_chain];
  int count = 0;
  for (ev_io* each = entry.watchers; each; each = next_in_chain(each)) chain[count++] = each;
  while (count--)
    chain[count]->active =
        crowds_->insert_reserved(crowd_key(fd, chain[count]->events), chain[count]);
  entry.watchers = nullptr;
  entry.crowded = true;
  return true;
}

bool io_table::unlink(int fd, ev_io* watcher) {
  for (ev_io** link = &descriptors[fd].watchers; *link;
       link = reinterpret_cast<ev_io**>(&(*link)->next)) {
    if (*link != watcher) continue;
    *link = next_in_chain(watcher);
    mark_changed(fd);
    return true;
  }
  return false;
}

void io_table::stop(ev_io* watcher) {
  pending_.withdraw(base(watcher));
  if (!watcher->active) return;
  if (!covers(watcher->fd) || !unlink(watcher->fd, watcher)) [[unlikely]] {
    return stop_in_general(watcher);
  }
  watcher->active = 0;
  ledger_.retire();
}

void io_table::stop_in_general(ev_io* watcher) {
  const bool found = crowds_ && crowds_->item(watcher->active) == watcher;
  if (found) {
    const int fd = fd_in(crowds_->key(watcher->active));
    crowds_->erase(watcher->active);
    descriptors[fd].crowded = any_watcher(fd) != nullptr;
    mark_changed(fd);
  }
  if (found || unlink_anywhere(watcher)) ledger_.retire();
  watcher->active = 0;
}

// Its descriptor was changed while it was active, or it was started on another loop.
bool io_table::unlink_anywhere(ev_io* watcher) {
  const auto started_on = static_cast<int>(spare_word(watcher));
  if (covers(started_on) && unlink(started_on, watcher)) return true;
  for (int fd = 0; covers(fd); ++fd) {
    if (unlink(fd, watcher)) return true;
  }
  return false;
}

// Newest first, so that the oldest runs first.
void io_table::queue_chain(const descriptor& entry, int events) {
  for (ev_io* each = entry.watchers; each; each = next_in_chain(each)) {
    if (const int matching = each->events & events) pending_.push(base(each), matching, kind::io);
  }
}

void io_table::queue_crowd(int fd, int events) {
  keyed_lists::handle heads[io_events + 1] = {};
  for (const int mask : masks)
    heads[mask] = mask & events ? crowds_->first(crowd_key(fd, mask)) : 0;
  for (;;) {
    keyed_lists::handle newest = 0;
    for (const int mask : masks) newest = crowds_->newer(newest, heads[mask]);
    if (!newest) return;
    heads[crowds_->key(newest) & io_events] = crowds_->next(newest);
    auto* watcher = as<ev_io>(crowds_->item(newest));
    if (const int matching = watcher->events & events)
      pending_.push(base(watcher), matching, kind::io);
  }
}

void io_table::feed(int fd, int events) {
  if (!covers(fd) || descriptors[fd].internal) return;
  if (descriptors[fd].crowded) return queue_crowd(fd, events & io_events);
  queue_chain(descriptors[fd], events & io_events);
}

void io_table::ready(int fd, int events) {
  const descriptor& entry = descriptors[fd];
  // Another thread changed it during the wait, so the event may be about an earlier file.
  if (entry.changed || !(events &= entry.wanted)) [[unlikely]]
    return;
  saw_event_ = true;
  if (entry.crowded) [[unlikely]]
    return queue_crowd(fd, events);
  queue_chain(entry, events);
}

ev_io* io_table::any_watcher(int fd) const {
  if (!descriptors[fd].crowded) return descriptors[fd].watchers;
  keyed_lists::handle first = crowds_->first(crowd_key(fd, EV_NONE));
  for (const int mask : masks) first = first ? first : crowds_->first(crowd_key(fd, mask));
  return first ? as<ev_io>(crowds_->item(first)) : nullptr;
}

void io_table::broken(int fd, int errnum) {
  // As in ready: the change will be judged on its own.
  if (!descriptors[fd].changed) evict(fd, errnum);
}

void io_table::evict(int fd, int errnum) {
  if (!covers(fd)) return;
  descriptors[fd].internal = false;
  // The poller has dropped it, so it must hear of a restart even if the interest is the same.
  descriptors[fd].fresh = true;
  while (ev_io* watcher = any_watcher(fd)) {
    if (descriptors[fd].crowded) {
      stop_in_general(watcher);
    } else {
      unlink(fd, watcher);
      watcher->active = 0;
      ledger_.retire();
    }
    if (is_hidden(base(watcher))) ledger_.ref();
    ledger_.fail(base(watcher), kind::io, cause_for(errnum), errnum);
  }
}

int io_table::interest_in(int fd) const {
  int wanted = 0;
  for (const ev_io* each = descriptors[fd].watchers; each; each = next_in_chain(each))
    wanted |= each->events;
  if (descriptors[fd].crowded) [[unlikely]] {
    for (const int mask : masks) wanted |= crowds_->first(crowd_key(fd, mask)) ? mask : 0;
  }
  return wanted & io_events;
}

void io_table::reserve_for(const ev_io* hidden) { descriptors[hidden->fd].internal = true; }

void io_table::end_reservation(const ev_io* hidden) {
  if (hidden->active && descriptors[hidden->fd].watchers == hidden)
    descriptors[hidden->fd].internal = false;
}

void io_table::check_own_descriptors() {
  for (const descriptor& entry : descriptors) {
    if (entry.internal && internal_fd::of(entry.watchers).descriptor().is_lost())
      chores_.add(chore::rebuild);
  }
}

void io_table::apply_changes(backend::poller& poller, const sys::owned_fd& unlisted) {
  while (has_changes()) {
    const int fd = first_changed_;
    descriptor& entry = descriptors[fd];
    first_changed_ = entry.next_changed;
    const int wanted = interest_in(fd);
    const bool differs = wanted != entry.wanted;
    // Programs do reopen a number that was unwatched for a while, and skip ev_io_set.
    const bool fresh = wanted && (entry.fresh || !entry.wanted);
    poller.watched += (wanted != 0) - (entry.wanted != 0);
    entry.wanted = wanted;
    entry.changed = entry.fresh = false;
    if (!differs && !fresh) continue;
    const bool is_own = fd == unlisted.get() && wanted && unlisted.is_still_ours();
    if (const int error = is_own ? EBADF : poller.change(fd, fresh)) [[unlikely]]
      broken(fd, error);
  }
}

void io_table::resubmit_all() {
  for (uint32_t fd = 0; fd < descriptors.size(); ++fd) {
    descriptor& entry = descriptors[fd];
    entry.state = 0;
    entry.wanted = 0;
    if (entry.watchers || entry.crowded) mark_changed(static_cast<int>(fd));
  }
}

void io_table::visit(const visitor& each) const {
  for (const descriptor& entry : descriptors) {
    for (ev_io* watcher = entry.watchers; watcher; watcher = next_in_chain(watcher))
      each(kind::io, watcher);
  }
  if (crowds_)
    crowds_->for_each([&](keyed_lists::handle, void* watcher) { each(kind::io, watcher); });
}

void io_table::verify() const {
  uint32_t changed = 0;
  for (uint32_t number = 0; number < descriptors.size(); ++number) {
    const auto fd = static_cast<int>(number);
    const descriptor& entry = descriptors[fd];
    changed += entry.changed;
    int chained = 0;
    for (const ev_io* each = entry.watchers; each; each = next_in_chain(each)) {
      require(++chained <= longest_chain && !entry.crowded,
              "a descriptor's watchers form one short chain");
      require(each->active == 1 && each->fd == fd,
              "a started ev_io is active and keeps its descriptor");
    }
    require(!entry.crowded || any_watcher(fd), "a crowded descriptor has watchers");
    require(entry.changed || !entry.wanted || any_watcher(fd),
            "the poller's interest has a watcher");
  }
  for (int fd = first_changed_; fd != none; fd = descriptors[fd].next_changed) {
    require(changed-- > 0 && descriptors[fd].changed,
            "the list of changes holds changed descriptors");
  }
  require(changed == 0, "every changed descriptor is listed");
  if (!crowds_) return;
  crowds_->verify();
  crowds_->for_each([&](keyed_lists::handle position, void* item) {
    const auto* watcher = as<ev_io>(item);
    require(watcher->active == position && watcher->fd == fd_in(crowds_->key(position)),
            "a started ev_io is active and keeps its descriptor");
  });
}

}  // namespace evloom::core
