// The tests that are skipped on a simulated host, by shell pattern, and what each needs.
#pragma once

#include <utility>

namespace evloom::test {

inline constexpr const char* no_world = "it makes no I/O";
inline constexpr const char* raw_descriptors = "it needs a real descriptor";
inline constexpr const char* processes = "it needs a process";
inline constexpr const char* threads = "it needs loops on other threads";
inline constexpr const char* own_loop = "it needs a loop of its own making";
inline constexpr const char* real_names = "it needs the C library's resolver";
inline constexpr const char* kernel_faults = "it needs seccomp or a resource limit";
inline constexpr const char* special_files = "it needs links, FIFOs or owners";
inline constexpr const char* kernel_paths = "it is about one of the kernel's fast paths";

inline constexpr std::pair<const char*, const char*> real_only[] = {
    // cxx
    {"Address.*", no_world},
    {"Buffer.*", no_world},
    {"Resolve.*", real_names},
    {"Connection.TriesEachAddress*", real_names},
    {"Connection.PassesOverAnAddress*", real_names},
    {"Listener.ThatWasAdopted*", raw_descriptors},
    {"Listener.SurvivesRunningOut*", kernel_faults},
    {"Listener.SplitsAcrossThreads", threads},
    {"Listener.OfAKilledProcess*", processes},
    {"Stream.UsingTheWrongEnd*", raw_descriptors},
    {"Stream.SmallGatheredWrites*", raw_descriptors},
    {"Reader.HoldsNoBuffer*", "it measures the heap, where simulated sockets are too"},
    {"File.AFifo*", special_files},
    {"Process.*", processes},
    // net
    {"Resolver.*", own_loop},
    {"Dns.*", own_loop},
    {"Passing.*", raw_descriptors},
    {"Activation.*", raw_descriptors},
    {"Options.AnAdopted*", raw_descriptors},
    {"Datagrams.ARunCrosses*", kernel_paths},
    // files
    {"Children.*", processes},
    {"Signals.*", processes},
    {"LateClose.*", raw_descriptors},
    {"OpenFile.ReadsAtAnOffsetWhatIsOnlyPartlyCached", kernel_faults},
    {"OpenFile.AWriteAtAnOffsetThatIsCutShortFails", kernel_faults},
    {"OpenFile.EachSync*", kernel_faults},
    {"OpenFile.ASyncFollows*", kernel_faults},
    {"OpenFile.ACheckedClose*", kernel_faults},
    {"SendFile.DeliversWithout*", kernel_faults},
    {"Paths.StatTells*", special_files},
    {"Paths.StatNeedsNoDescriptor", kernel_faults},
    {"Paths.AListingThatFails*", kernel_faults},
    {"Replace.KeepsAccess*", special_files},
    {"Replace.DoesNotLend*", kernel_faults},
    {"Replace.LeavesNothingBehind*", kernel_faults},
    {"Replace.SyncsTheDirectory*", kernel_faults},
    {"Directory.*", special_files},
    {"Cached.*", kernel_paths},
    {"Cache.*", special_files},
    // serving
    {"Server.EachLoopHasItsOwnState*", threads},
    {"Idle.ASlowReader*", raw_descriptors},
    {"OnFailure.WhatTheBody*", no_world},
    {"WithScope.*", no_world},
    {"WithCleanup.*", no_world},
    // streams
    {"checker.*", no_world},
};

}  // namespace evloom::test
