#pragma once

/// The codes of the notices that the core gives. docs/format.md says what each means.
namespace kernelprof::code {

constexpr const char* kMissingCounters = "missing_counters";
constexpr const char* kMissingDetails = "missing_details";
constexpr const char* kMissingLines = "missing_lines";
constexpr const char* kMissingWork = "missing_work";
constexpr const char* kNoCounters = "no_counters";
constexpr const char* kNoLines = "no_lines";
constexpr const char* kProfilerError = "profiler_error";
constexpr const char* kSuspect = "suspect";
constexpr const char* kTimingFailed = "timing_failed";
constexpr const char* kUnsupported = "unsupported";

}  // namespace kernelprof::code
