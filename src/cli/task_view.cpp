#include "cli/task_view.hpp"

#include "cli/text.hpp"
#include "cxx/task/outline.hpp"

namespace evloom::cli {
namespace {

using inspect::listed_node;
using probe::node_kind;

class node_reader {
 public:
  node_reader(const inspect::task_listing& listing, std::uint64_t listed_ns)
      : listing_(listing), listed_ns_(listed_ns) {}

  node_view node(const listed_node& entry) const {
    node_view view;
    view.kind = entry.kind;
    view.cancelling = entry.cancelling != 0;
    view.internal = entry.internal != 0;
    view.depth = entry.depth;
    if (entry.kind == node_kind::operation) {
      view.label = text(entry.text);
      view.watcher_type = entry.watcher_type;
      view.descriptor = entry.number;
      view.events = entry.events;
      view.target = text(entry.detail);
      view.semaphore = entry.semaphore;
    } else if (entry.kind != node_kind::unstarted_task) {
      view.function = outline::function_text(text(entry.text));
      view.file = text(entry.file);
      view.line = entry.number;
      view.name = text(entry.detail);
      view.age_ns = since(entry.started_ns);
      if (entry.kind != node_kind::running_task) view.waited_ns = since(entry.suspended_ns);
    }
    return view;
  }

  permit_view permit(const listed_node& entry) const {
    const std::string file = text(entry.file);
    return {std::nullopt, file.empty() ? "" : outline::function_text(text(entry.text)), file,
            std::max(entry.number, 0), since(entry.started_ns)};
  }

 private:
  std::string text(std::uint32_t offset) const { return text_at(listing_.texts, offset); }
  std::optional<std::uint64_t> since(std::uint64_t then_ns) const {
    if (then_ns == 0) return std::nullopt;
    return listed_ns_ - std::min(then_ns, listed_ns_);
  }

  const inspect::task_listing& listing_;
  std::uint64_t listed_ns_;
};

}  // namespace

const node_view* task_tree::task_behind(const node_view& wait) const {
  for (std::optional<std::size_t> index = wait.task; index; index = nodes[*index].task)
    if (!nodes[*index].internal) return &nodes[*index];
  return wait.task ? &nodes[*wait.task] : nullptr;
}

task_tree read_tasks(const inspect::task_listing& listing, const inspect::loop_record& loop,
                     std::uint32_t ticket) {
  const node_reader reader(listing, loop.listing_began_ns.get());
  task_tree tree;
  tree.complete = loop.tasks_left_out.get() == 0;
  std::vector<const listed_node*> permits;
  std::map<std::uint64_t, std::size_t> tasks_by_frame;
  // The nearest task, for the children of the node that was last seen at each depth.
  std::vector<std::optional<std::size_t>> above(1);
  const auto size = std::min<std::uint64_t>(listing.size, inspect::max_listed_nodes);
  for (const listed_node& entry : std::span(listing.nodes, size)) {
    if (entry.ticket != ticket || entry.loop_id != loop.id) continue;
    if (entry.kind == node_kind::permit) {
      permits.push_back(&entry);
      continue;
    }
    const std::size_t index = tree.nodes.size();
    node_view& node = tree.nodes.emplace_back(reader.node(entry));
    node.depth = std::min(node.depth, above.size() - 1);
    above.resize(node.depth + 1);
    node.task = above.back();
    above.push_back(node.is_task() ? index : node.task);
    if (entry.frame != 0) tasks_by_frame[entry.frame] = index;
  }
  for (const listed_node* entry : permits) {
    permit_view& permit = tree.permits[entry->semaphore].emplace_back(reader.permit(*entry));
    if (const auto found = tasks_by_frame.find(entry->frame); found != tasks_by_frame.end())
      permit.holder = found->second;
  }
  return tree;
}

}  // namespace evloom::cli
