// Deterministic simulation: unchanged tasks on simulated hosts, networks, disks and clocks.
#pragma once

#include "evloom/sim/explore.hpp"
#include "evloom/sim/inside.hpp"
#include "evloom/sim/simulation.hpp"
