#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "records.h"

namespace kernelprof {

/// A launch with its names resolved.
struct TracedRecord {
  std::string name;
  std::string symbol;
  Launch launch;  ///< `start_ns` counts from the profiler's creation or last `clear`
  bool on_host;
  std::map<std::string, double> metrics;
};

/// Times in milliseconds, over a kernel's traced launches, or its replayed ones if it has no other.
struct KernelStatistics {
  std::string name;
  uint64_t counter = 0;
  double min = 0;
  double max = 0;
  double total = 0;
  bool replayed = false;
  bool on_host = false;
};

/// The records of a KernelProfiler, for callers that want them one by one.
class TracedRecords {
 public:
  explicit TracedRecords(int64_t base_ns) : base_ns_(base_ns) {}

  void add(const Batch& batch);
  /// In launch order.
  const std::vector<TracedRecord>& records() const { return records_; }
  /// Largest total first.
  std::vector<KernelStatistics> statistics() const;

 private:
  int64_t base_ns_;
  std::unordered_map<ScopeId, uint32_t> kernel_labels_;
  std::vector<TracedRecord> records_;
};

}  // namespace kernelprof
