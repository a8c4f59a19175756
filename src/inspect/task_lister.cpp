#include "inspect/task_lister.hpp"

#include "inspect/describe.hpp"

namespace evloom::inspect {
namespace {

class task_lister {
 public:
  task_lister(task_listing& listing, std::uint32_t loop_id, std::uint32_t ticket)
      : listing_(listing), loop_id_(loop_id), ticket_(ticket) {}

  bool is_complete() const { return complete_; }

  void add(const probe::node& node) {
    const std::uint64_t index = complete_ ? listing_.size++ : max_listed_nodes;
    complete_ = index < max_listed_nodes;
    if (!complete_) return;
    listed_node& entry = listing_.nodes[index];
    entry.loop_id = loop_id_;
    entry.depth = node.depth;
    entry.kind = node.kind;
    entry.cancelling = node.cancelling;
    entry.internal = node.internal;
    entry.events = node.events;
    entry.watcher_type = node.watcher_type;
    entry.frame = reinterpret_cast<std::uintptr_t>(node.site.frame);
    entry.semaphore = reinterpret_cast<std::uintptr_t>(node.semaphore);
    entry.started_ns = node.started_ns;
    entry.suspended_ns = node.suspended_ns;
    if (node.kind == probe::node_kind::operation) {
      watcher_record described{};
      if (node.descriptor >= 0) describe_descriptor(node.descriptor, described);
      entry.number = node.descriptor;
      entry.text = store(node.label);
      entry.file = 0;
      entry.detail = store(described.target);
    } else {
      entry.number = node.site.line;
      entry.text = store_once(node.site.function);
      entry.file = store_once(node.site.file);
      entry.detail = store(node.site.name);
    }
    if (complete_) entry.ticket = ticket_;
  }

 private:
  struct stored_text {
    const char* original;
    std::uint32_t offset;
  };

  std::uint32_t store(std::string_view text) {
    if (text.empty()) return 0;
    const std::size_t size = std::min<std::size_t>(text.size(), longest_text) + 1;
    const std::uint64_t offset = 1 + listing_.text_size.fetch_add(size);
    if (offset > listed_text_bytes - size) {
      complete_ = false;
      return 0;
    }
    copy_text(text, {listing_.texts + offset, size});
    return offset;
  }

  std::uint32_t store_once(const char* literal) {
    stored_text& known = recent_[reinterpret_cast<std::uintptr_t>(literal) % std::size(recent_)];
    if (known.original != literal) known = {literal, store(literal)};
    return known.offset;
  }

  task_listing& listing_;
  std::uint32_t loop_id_;
  std::uint32_t ticket_;
  bool complete_ = true;
  // A prime number of them, since literals may be aligned.
  stored_text recent_[251]{};
};

}  // namespace

bool list_tasks(const probe::task_source& source, task_listing& listing, std::uint32_t loop_id,
                std::uint32_t ticket) {
  task_lister lister(listing, loop_id, ticket);
  const auto add = [](void* self, const probe::node& each) {
    static_cast<task_lister*>(self)->add(each);
  };
  return source.list(source, add, &lister) && lister.is_complete();
}

std::size_t copy_text(std::string_view text, std::span<char> room) {
  const std::size_t length = std::min(text.size(), room.size() - 1);
  std::copy_n(text.begin(), length, room.data());
  if (length < text.size()) std::fill_n(room.data() + length - 3, 3, '.');
  room[length] = '\0';
  return length + 1;
}

}  // namespace evloom::inspect
