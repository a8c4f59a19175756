// Layers over streams, and what works on any stream. Everything is in evloom::streams.
#pragma once

#include "evloom/streams/any_stream.hpp"
#include "evloom/streams/buffered_writer.hpp"
#include "evloom/streams/generic.hpp"
