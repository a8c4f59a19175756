// All of these throw std::invalid_argument, with the name of what is wrong.
#pragma once

#include "evloom/sim.hpp"

namespace evloom::detail::simulated {

void require(bool holds, std::string_view subject, const char* rule);

void validate_clock_change(duration change, const char* name);
void validate(const sim::link_options& settings);
void validate(const sim::disk_options& settings);
void validate(const sim::options& settings);
void validate(const sim::host_options& settings);
void validate(const sim::pair_options& settings);
void validate(const sim::explore_options& settings);

}  // namespace evloom::detail::simulated
