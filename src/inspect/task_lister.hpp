#pragma once

#include "inspect/session.hpp"

namespace evloom::inspect {

// Copies a loop's tasks into the session's listing. False if some are left out.
bool list_tasks(const probe::task_source& source, task_listing& listing, std::uint32_t loop_id,
                std::uint32_t ticket);

// Writes a terminated copy, which is cut to fit and then ends in "...". Returns the bytes used.
std::size_t copy_text(std::string_view text, std::span<char> room);

}  // namespace evloom::inspect
