// ev_stat. Notices only say when to look; comparing two results of lstat decides.
#pragma once

#include "core/kernel/loop.hpp"

namespace evloom::core {

[[gnu::cold]] void start(loop& owner, ev_stat* watcher);
[[gnu::cold]] void stop(loop& owner, ev_stat* watcher);
// Updates `attr`. False if the kernel gave no clear answer, so that it must be asked again.
bool refresh(ev_stat* watcher);

}  // namespace evloom::core
