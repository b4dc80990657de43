#pragma once

#include <cstdint>

#include "clock.h"

namespace kernelprof {

/// How far two readings of what should be one clock may differ.
constexpr int64_t kClockSlackNs = 60'000'000'000;
constexpr const char* kForeignClock =
    "CUPTI's timestamps are not nanoseconds of the system clock; torch.profiler, if it was used "
    "in this process, replaces that clock, and it can be put back only from CUPTI 13.1 on";

/// Throws if another tool has ever replaced CUPTI's clock.
void require_untouched_clock();
/// Our time less CUPTI's. Where another tool has replaced CUPTI's clock, this puts it back or
/// throws, so it must come before tracing does.
int64_t synchronize_clocks(const Clock& clock);
/// For when records show what CUPTI's present time did not.
void note_foreign_clock();

}  // namespace kernelprof
