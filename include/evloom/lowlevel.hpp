// For writing operations and stream layers of your own.
#pragma once

#include "evloom/lowlevel/bridges.hpp"
#include "evloom/lowlevel/loose_descriptor.hpp"
#include "evloom/lowlevel/operation.hpp"
#include "evloom/lowlevel/pooled_buffer.hpp"
#include "evloom/lowlevel/resolver.hpp"
