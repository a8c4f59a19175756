// A tree of tasks as lines of text, with like lines folded into one. The evloom command includes
// this too, and does not link to libevloom.
#pragma once

#include <algorithm>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "probe.hpp"

namespace evloom::outline {

inline std::string function_text(std::string_view function) {
  return std::string(function.empty() || function == "operator()" ? "(lambda)" : function);
}

inline std::string place_text(std::string_view file, int line) {
  return std::string(file.substr(file.rfind('/') + 1)) + ':' + std::to_string(line);
}

inline std::string task_text(probe::node_kind kind, std::string_view function,
                             std::string_view file, int line) {
  if (kind == probe::node_kind::unstarted_task) return "task that has not started";
  const std::string text = "task " + function_text(function);
  if (line < 0) return text + ", running from its start";
  return text + (kind == probe::node_kind::running_task ? ", running after " : " at ") +
         place_text(file, line);
}

// Parents come first.
struct entry {
  std::size_t depth = 0;
  std::string text;
  std::string name;
  // Texts are then alike even if their numbers differ, as descriptors and times do.
  bool numbers_vary = false;
};

// Stands for one entry, or for several that are alike and whose parents are.
class group {
 public:
  group(const entry& first, std::size_t index)
      : depth_(first.depth), numbers_(split(first, words_)) {
    note_member(first, index);
  }

  // The same for entries that are alike.
  static std::vector<std::string> shape(const entry& each) {
    std::vector<std::string> words;
    split(each, words);
    return words;
  }

  void add(const entry& alike, std::size_t index) {
    std::vector<std::string> words;
    const std::vector<range> numbers = split(alike, words);
    for (std::size_t i = 0; i < numbers.size(); ++i) {
      if (numbers[i].least.value < numbers_[i].least.value) numbers_[i].least = numbers[i].least;
      if (numbers[i].most.value > numbers_[i].most.value) numbers_[i].most = numbers[i].most;
    }
    note_member(alike, index);
  }

  const std::vector<std::size_t>& members() const { return members_; }

  std::string indent() const {
    constexpr std::size_t deepest_indent = 40;
    std::string spaces(2 * std::min(depth_, deepest_indent), ' ');
    return spaces;
  }

  // Such as `12 x read from descriptor 5..16`. It may hold any bytes.
  std::string text() const {
    std::string all = members_.size() > 1 ? std::to_string(members_.size()) + " x " : "";
    for (std::size_t i = 0; i < numbers_.size(); ++i) {
      const range& each = numbers_[i];
      all.append(words_[i]).append(each.least.digits);
      if (each.most.value != each.least.value) all.append("..").append(each.most.digits);
    }
    all += words_.back();
    for (std::size_t i = 0; i < names_.size(); ++i) {
      all.append(i == 0 ? ", named \"" : ", \"").append(names_[i]).append("\"");
    }
    return has_other_names_ && !names_.empty() ? all + " and others" : all;
  }

 private:
  struct number {
    double value = 0;
    std::string digits;
  };
  struct range {
    number least;
    number most;
  };

  // Not strtod, which follows the locale.
  static number leading_number(std::string_view text) {
    number found;
    const auto is_digit = [text](std::size_t at) {
      return at < text.size() && text[at] >= '0' && text[at] <= '9';
    };
    std::size_t end = 0;
    for (; is_digit(end); ++end) found.value = found.value * 10 + (text[end] - '0');
    if (is_digit(end + 1) && text[end] == '.') {
      double weight = 1;
      for (++end; is_digit(end); ++end) found.value += (text[end] - '0') * (weight /= 10);
    }
    found.digits = text.substr(0, end);
    return found;
  }

  // There is a word before and after each number.
  static std::vector<range> split(const entry& each, std::vector<std::string>& words) {
    std::vector<range> numbers;
    std::string_view rest = each.text;
    for (std::size_t at = 0;
         each.numbers_vary && (at = rest.find_first_of("0123456789")) != std::string_view::npos;) {
      words.emplace_back(rest.substr(0, at));
      rest.remove_prefix(at);
      const number found = leading_number(rest);
      rest.remove_prefix(found.digits.size());
      numbers.push_back({found, found});
    }
    words.emplace_back(rest);
    return numbers;
  }

  void note_member(const entry& member, std::size_t index) {
    constexpr std::size_t most_names = 2;
    members_.push_back(index);
    if (std::find(names_.begin(), names_.end(), member.name) != names_.end()) return;
    if (member.name.empty() || names_.size() == most_names) {
      has_other_names_ = true;
    } else {
      names_.push_back(member.name);
    }
  }

  std::size_t depth_;
  std::vector<std::string> words_;
  std::vector<range> numbers_;
  std::vector<std::size_t> members_;
  std::vector<std::string> names_;
  bool has_other_names_ = false;
};

// The lines to print, in order. Without `fold`, each entry has its own.
inline std::vector<group> arrange(std::span<const entry> entries, bool fold) {
  std::vector<group> groups;
  if (!fold) {
    for (std::size_t i = 0; i < entries.size(); ++i) groups.emplace_back(entries[i], i);
    return groups;
  }

  // Groups are numbered from 1 here, and 0 is the parent of the outermost.
  std::map<std::pair<std::size_t, std::vector<std::string>>, std::size_t> known;
  std::vector<std::vector<std::size_t>> children(1);
  std::vector<std::size_t> path{0};
  for (std::size_t i = 0; i < entries.size(); ++i) {
    path.resize(std::min(path.size() - 1, entries[i].depth) + 1);
    const auto [found, is_new] =
        known.try_emplace({path.back(), group::shape(entries[i])}, children.size());
    if (is_new) {
      children[path.back()].push_back(found->second);
      children.emplace_back();
      groups.emplace_back(entries[i], i);
    } else {
      groups[found->second - 1].add(entries[i], i);
    }
    path.push_back(found->second);
  }

  std::vector<group> ordered;
  std::vector<std::size_t> to_come(children[0].rbegin(), children[0].rend());
  while (!to_come.empty()) {
    const std::size_t next = to_come.back();
    to_come.pop_back();
    ordered.push_back(std::move(groups[next - 1]));
    to_come.insert(to_come.end(), children[next].rbegin(), children[next].rend());
  }
  return ordered;
}

}  // namespace evloom::outline
