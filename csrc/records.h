#pragma once

#include <cstdint>
#include <vector>

namespace kernelprof {

/// Stands in any signed field for a value that was not measured.
constexpr int kAbsent = -1;

/// Identifies one entry into a region or one call of a decorated object. Ids grow from 1, so a
/// parent's is smaller than its children's.
using ScopeId = uint32_t;
constexpr ScopeId kNoScope = 0;

enum class ScopeKind : uint8_t {
  kRegion,
  kFunction,  ///< any callable: it may launch anything, or nothing
  kKernel,    ///< a GPU kernel object: it lends its name to what it launches
};

struct Scope {
  int64_t start_ns;
  int64_t duration_ns;  ///< host time; absent while the scope is open
  ScopeId id;
  ScopeId parent;
  uint32_t label;  ///< in `labels()`
  ScopeKind kind;
  bool used_gpu;  ///< work was submitted inside, whether or not it could be timed
};

enum LaunchFlag : uint8_t {
  kReplayed = 1,       ///< run for counters; `start_ns` only orders it
  kStreamSpan = 2,     ///< no kernel: the time a stream took from a scope's entry to its exit
  kWantsFollowUp = 4,  ///< its counters call for more, from the next launch of the same shape
  kFollowUp = 8,       ///< that next launch
};

struct Launch {
  int64_t start_ns = kAbsent;
  int64_t duration_ns = kAbsent;
  uint32_t correlation = 0;  ///< grows in launch order; the nodes of a graph launch share one
  ScopeId scope = kNoScope;  ///< the innermost one open on the launching thread
  uint32_t symbol = 0;       ///< in `symbols()`
  int32_t stream = kAbsent;
  uint32_t grid[3] = {};  ///< zeros if unknown
  int32_t shared_bytes = kAbsent;
  uint16_t block[3] = {};
  int16_t registers_per_thread = kAbsent;
  int16_t active_blocks_per_sm = kAbsent;
  int16_t device = kAbsent;
  uint8_t flags = 0;
};

/// The `kind` of a memset; copies have CUPTI's CUpti_ActivityMemcpyKind.
constexpr uint8_t kMemset = 255;

struct Copy {
  int64_t start_ns;
  int64_t duration_ns;
  int64_t bytes;
  ScopeId scope;
  int32_t stream;
  int16_t device;
  uint8_t kind;
};

/// One hardware counter of one replayed launch.
struct CounterValue {
  double value;
  uint32_t correlation;
  uint32_t metric;  ///< in `symbols()`
};

struct Batch {
  std::vector<Launch> launches;
  std::vector<Copy> copies;
  std::vector<Scope> scopes;
  std::vector<CounterValue> counters;
};

}  // namespace kernelprof
