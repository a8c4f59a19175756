#include "evloom/sim/simulation.hpp"

namespace evloom::sim {

failure::failure(const std::string& report, std::uint64_t seed, std::exception_ptr cause)
    : runtime_error(report), seed_(seed), cause_(std::move(cause)) {}

failure::~failure() = default;

}  // namespace evloom::sim
