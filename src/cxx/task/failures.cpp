// Several exceptions as one.
#include "task/failures.hpp"

#include "evloom/result.hpp"

namespace evloom {
namespace {

std::string describe(const std::vector<std::exception_ptr>& failures) {
  constexpr std::size_t most_quoted = 4;
  std::string text = std::to_string(failures.size()) + " failures";
  for (std::size_t index = 0; index < failures.size() && index < most_quoted; ++index) {
    text += index == 0 ? ": " : "; ";
    try {
      std::rethrow_exception(failures[index]);
    } catch (const std::exception& known) {
      text += known.what();
    } catch (...) {
      text += "unknown exception";
    }
  }
  return failures.size() > most_quoted ? text + "; and more" : text;
}

void flatten(const std::exception_ptr& failure, std::vector<std::exception_ptr>& into) {
  try {
    std::rethrow_exception(failure);
  } catch (const failure_group& group) {
    into.insert(into.end(), group.failures().begin(), group.failures().end());
  } catch (...) {
    into.push_back(failure);
  }
}

}  // namespace

failure_group::failure_group(std::vector<std::exception_ptr> failures)
    : runtime_error(describe(failures)), failures_(std::move(failures)) {}

failure_group::~failure_group() = default;

namespace detail {

// A group grows in place. Copying it would take seconds when thousands of tasks fail together.
struct failure_merger {
  static void merge(std::exception_ptr& into, const std::exception_ptr& another) {
    try {
      std::rethrow_exception(into);
    } catch (failure_group& group) {
      if (another == into) return;
      flatten(another, group.failures_);
      static_cast<std::runtime_error&>(group) = std::runtime_error(describe(group.failures_));
    } catch (...) {
      std::vector<std::exception_ptr> all{into};
      flatten(another, all);
      into = std::make_exception_ptr(failure_group(std::move(all)));
    }
  }
};

void merge_failure(std::exception_ptr& into, std::exception_ptr another) noexcept {
  if (!into) {
    into = std::move(another);
    return;
  }
  try {
    failure_merger::merge(into, another);
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch)
    // Without memory for a group, the first failure stands for both.
  }
}

}  // namespace detail
}  // namespace evloom
