#pragma once

#include "cli/table.hpp"
#include "cli/viewer.hpp"

namespace evloom::cli {

struct page_size {
  std::size_t rows;
  std::size_t columns;
};

// What happened between two views. Where the loops do not all fit, the busiest are shown.
page top_page(pid_t pid, const program_view& before, const program_view& now, page_size size);

}  // namespace evloom::cli
