// Random trees of tasks on virtual time. A model says when each node starts and ends, and how.
#include <algorithm>
#include <map>

#include "kit.hpp"

namespace evloom {
namespace {

enum class shape { sleep, failure, sequence, race, pair, limit, shield, cleanup, scope, rescue };
enum class outcome { done, cancelled, failed };

using instant = std::int64_t;
constexpr instant never = INT64_MAX;

struct node {
  int number;
  shape kind;
  instant delay_ms;
  std::vector<node> children;
};

node grow(dice& roll, int depth, int& count) {
  shape kind = roll.one_in(8) ? shape::failure : shape::sleep;
  if (depth > 0 && !roll.one_in(8)) kind = static_cast<shape>(2 + roll.below(8));
  node made{count++, kind, static_cast<instant>(1 + roll.below(1'000'000)), {}};
  const std::size_t scope_size = 1 + roll.below(3);
  const std::size_t sizes[] = {0, 0, 2, 2, 2, 1, 1, 2, scope_size, 1};
  while (made.children.size() < sizes[static_cast<int>(kind)]) {
    made.children.push_back(grow(roll, depth - 1, count));
  }
  return made;
}

std::string describe(const node& tree) {
  constexpr const char* names[] = {"sleep", "failure", "sequence", "race",  "pair",
                                   "limit", "shield",  "cleanup",  "scope", "rescue"};
  std::string text = std::to_string(tree.number) + ':' + names[static_cast<int>(tree.kind)] + '(';
  if (tree.children.empty() || tree.kind == shape::limit) text += std::to_string(tree.delay_ms);
  for (const node& child : tree.children) text += ' ' + describe(child);
  return text + ')';
}

// For each node that started: when, when it ended, and how.
using history = std::map<int, std::tuple<instant, instant, outcome>>;

class model {
 public:
  struct story {
    instant end;
    outcome how;
    history nodes{};
  };

  story tell(const node& tree, instant start, instant cancel) {
    if (cancel <= start) return {start, outcome::cancelled};
    story told = tell_started(tree, start, cancel);
    told.nodes[tree.number] = {start, told.end, told.how};
    return told;
  }

  // Two timers met at one instant, and either may be served first.
  bool ambiguous = false;

 private:
  story tell_started(const node& tree, instant start, instant cancel) {
    const instant due = start + tree.delay_ms;
    if (tree.children.empty()) {
      ambiguous |= due == cancel;
      if (cancel < due) return {cancel, outcome::cancelled};
      return {due, tree.kind == shape::failure ? outcome::failed : outcome::done};
    }
    const node& first = tree.children.front();
    switch (tree.kind) {
      case shape::sequence: {
        story before = tell(first, start, cancel);
        if (before.how != outcome::done) return before;
        story after = tell(tree.children[1], before.end, cancel);
        after.nodes.merge(before.nodes);
        return after;
      }
      case shape::limit: {
        story inner = tell(first, start, std::min(cancel, due));
        if (inner.how == outcome::cancelled && cancel > inner.end) inner.how = outcome::done;
        return inner;
      }
      case shape::shield: return tell(first, start, never);
      case shape::cleanup: {
        story work = tell(first, start, cancel);
        story tidying = tell(tree.children[1], work.end, never);
        work.nodes.merge(tidying.nodes);
        return {tidying.end, std::max(work.how, tidying.how), std::move(work.nodes)};
      }
      case shape::rescue: {
        story inner = tell(first, start, cancel);
        if (inner.how == outcome::failed) inner.how = outcome::done;
        return inner;
      }
      default: return tell_side_by_side(tree, start, cancel);
    }
  }

  story tell_side_by_side(const node& tree, instant start, instant cancel) {
    std::vector<story> parts;
    instant trigger = cancel;
    for (const node& child : tree.children) {
      const story& part = parts.emplace_back(tell(child, start, cancel));
      if (part.how == outcome::failed || tree.kind == shape::race) {
        ambiguous |= part.end == trigger && trigger != cancel;
        trigger = std::min(trigger, part.end);
      }
    }
    story whole{start, outcome::done};
    bool any_done = false;
    for (std::size_t index = 0; index < parts.size(); ++index) {
      story& part = parts[index];
      if (trigger < cancel && part.end > trigger) part = tell(tree.children[index], start, trigger);
      whole.end = std::max(whole.end, part.end);
      whole.how = std::max(whole.how, part.how);
      whole.nodes.merge(part.nodes);
      any_done |= part.how == outcome::done;
    }
    if (tree.kind == shape::race && any_done && whole.how != outcome::failed) {
      whole.how = outcome::done;
    }
    if (tree.kind == shape::scope && cancel <= whole.end) {
      whole.how = std::max(whole.how, outcome::cancelled);
    }
    return whole;
  }
};

instant now_ms() {
  return std::chrono::round<std::chrono::milliseconds>(loop_clock::now().time_since_epoch())
      .count();
}

class diary_entry {
 public:
  diary_entry(history& diary, int number) : line_(diary[number]) { get<0>(line_) = now_ms(); }
  diary_entry(const diary_entry&) = delete;
  ~diary_entry() { line_ = {get<0>(line_), now_ms(), how}; }

  outcome how = outcome::cancelled;

 private:
  history::mapped_type& line_;
};

task<> play(const node& tree, history& diary);

task<> spawn_all(scope& tasks, const node& tree, history& diary) {
  for (const node& child : tree.children) tasks.spawn(play, std::cref(child), std::ref(diary));
  co_return;
}

task<> play(const node& tree, history& diary) {
  diary_entry entry(diary, tree.number);
  const std::chrono::milliseconds delay(tree.delay_ms);
  const auto child = [&](int index) { return play(tree.children[index], diary); };
  try {
    switch (tree.kind) {
      case shape::sleep: co_await sleep_for(delay); break;
      case shape::failure: co_await fail_after(delay, "planned"); break;
      case shape::sequence:
        co_await child(0);
        co_await child(1);
        break;
      case shape::race: co_await any_of(child(0), child(1)); break;
      case shape::pair: co_await all_of(child(0), child(1)); break;
      case shape::limit: (void)co_await with_timeout(delay, child(0)); break;
      case shape::shield: co_await shield(child(0)); break;
      case shape::cleanup: co_await with_cleanup(child(0), child(1)); break;
      case shape::scope: co_await with_scope(spawn_all, std::cref(tree), std::ref(diary)); break;
      case shape::rescue: co_await child(0); break;
    }
  } catch (...) {
    entry.how = outcome::failed;
    if (tree.kind != shape::rescue) throw;
  }
  entry.how = outcome::done;
}

FAULT(Fuzz, TreesOfTasksFollowTheModel) {
  std::size_t compared = 0;
  for (const unsigned seed : seeds(600)) {
    dice roll(seed);
    int count = 0;
    const node tree = grow(roll, 5, count);
    model rules;
    const model::story expected = rules.tell(tree, 0, never);
    if (rules.ambiguous) continue;
    history diary;
    const std::string thrown = message_thrown_by([&] { test_loop().run(play(tree, diary)); });
    EXPECT_EQ(thrown != "nothing was thrown", expected.how == outcome::failed) << thrown;
    EXPECT_EQ(diary.size(), expected.nodes.size());
    for (const auto& [number, line] : expected.nodes) EXPECT_EQ(diary[number], line) << number;
    ASSERT_FALSE(::testing::Test::HasFailure()) << "seed " << seed << ": " << describe(tree);
    ++compared;
  }
  EXPECT_GT(compared, 500U);
}

}  // namespace
}  // namespace evloom
