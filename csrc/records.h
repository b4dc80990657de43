// These structs go to disk as they are: kernelprof/formats/spool/layout.py must agree, and a
// change needs a new spool version there.
#pragma once

#include <cstdint>
#include <string>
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
  kFunction,      ///< any callable: it may launch anything, or nothing
  kKernel,        ///< a GPU kernel object: it lends its name to what it launches
  kContinuation,  ///< the rest of another scope, after one around it has ended
};

struct Scope {
  int64_t start_ns;
  int64_t duration_ns;  ///< host time; absent while the scope is open
  ScopeId id;
  ScopeId parent;
  uint32_t label;  ///< in `labels()`
  int32_t thread;
  ScopeKind kind;
  bool used_gpu = false;  ///< work was submitted inside, whether or not it could be timed
  ScopeId continues = kNoScope;
};

enum LaunchFlag : uint8_t {
  kReplayed = 1,       ///< run for counters; `start_ns` only orders it
  kStreamSpan = 2,     ///< no kernel: the time a stream took from a scope's entry to its exit
  kWantsFollowUp = 4,  ///< its counters call for more, from the next launch of the same shape
  kFollowUp = 8,       ///< that next launch
  kTrial = 16,         ///< made by an autotuner, to choose a configuration
  kPatched = 32,       ///< also kReplayed: it counted its own instructions, and has no time
};

struct Launch {
  int64_t start_ns = kAbsent;
  int64_t duration_ns = kAbsent;
  int64_t graph_node = kAbsent;
  uint32_t correlation = 0;  ///< grows in launch order; the nodes of a graph launch share one
  ScopeId scope = kNoScope;  ///< the innermost one open in the launching task
  uint32_t symbol = 0;       ///< in `symbols()`
  uint32_t caller = 0;       ///< likewise
  int32_t stream = kAbsent;
  uint32_t grid[3] = {};  ///< zeros if unknown
  int32_t shared_bytes = kAbsent;
  int32_t dynamic_shared_bytes = kAbsent;
  uint16_t block[3] = {};
  int16_t registers_per_thread = kAbsent;
  int16_t active_blocks_per_sm = kAbsent;
  int16_t device = kAbsent;
  int16_t context = kAbsent;
  uint8_t flags = 0;
};

/// The `kind` of a memset; copies have CUPTI's CUpti_ActivityMemcpyKind.
constexpr uint8_t kMemset = 255;

struct Copy {
  int64_t start_ns;
  int64_t duration_ns;
  int64_t graph_node;
  int64_t bytes;
  uint32_t correlation;
  ScopeId scope;
  uint32_t caller;
  int32_t stream;
  int16_t device;
  int16_t context;
  uint8_t kind;
  uint8_t source_memory;  ///< a CUpti_ActivityMemoryKind
  uint8_t target_memory;
};

struct ApiCall {
  int64_t start_ns;
  int64_t duration_ns;
  uint32_t correlation;
  uint32_t name;  ///< in `symbols()`
  int32_t thread;
  int32_t result;
};

/// The `memory` of an Allocation that stands for a new context, whose size is unknown.
constexpr uint8_t kContextMemory = 255;

struct Allocation {
  int64_t start_ns;
  int64_t bytes;
  int64_t address;
  uint32_t correlation;
  uint32_t caller;
  int16_t device;
  uint8_t memory;  ///< a CUpti_ActivityMemoryKind
  bool freed;
};

enum class RangeStyle : uint8_t { kPushPop, kStartEnd, kMark };

/// An NVTX range or mark. Its name is not in a table, as programs make millions of distinct ones.
struct Range {
  int64_t start_ns;
  int64_t duration_ns;  ///< absent while it is open
  uint32_t domain;      ///< in `symbols()`
  int32_t thread;
  int32_t end_thread;
  RangeStyle style;
};

/// One hardware counter of one replayed launch.
struct CounterValue {
  double value;
  uint32_t correlation;
  uint32_t metric;  ///< in `symbols()`
};

/// The samples of one instruction with one stall reason, or one of its exact counts, in one launch.
struct InstructionCount {
  uint64_t value;
  uint32_t correlation;
  uint32_t kernel;  ///< in `symbols()`, like the next two
  uint32_t function;
  uint32_t metric;
  uint32_t crc;  ///< the lower half of CUPTI's, of the cubin
  uint32_t pc_offset;
};

/// Stands before the bytes of each cubin.
struct CubinHead {
  uint32_t crc;
  uint32_t size;
};

/// The work that a decorator declares for one call; NaN for what it does not.
struct DeclaredWork {
  double bytes;
  double flops;
  ScopeId scope;
};

/// Where an API call was made, or else where a graph's node was captured.
struct Origin {
  int64_t graph_node = kAbsent;
  int64_t operator_id = 0;  ///< the innermost one around the call, or 0
  uint32_t correlation = 0;
  uint32_t caller = 0;  ///< in `symbols()`
};

/// One call of a framework's operator. Ids grow from 1, and 0 stands for none.
struct Operator {
  int64_t start_ns;
  int64_t duration_ns;
  int64_t id;
  int64_t parent = 0;
  int64_t forward = 0;       ///< in a backward pass, the operator that this differentiates
  uint32_t description = 0;  ///< in `symbols()`, like the next
  uint32_t stack = 0;        ///< of Python, if a backward pass may ask for it
  int32_t thread = 0;
};

struct Batch {
  std::vector<Launch> launches;
  std::vector<Copy> copies;
  std::vector<ApiCall> api;
  std::vector<Allocation> allocations;
  std::vector<Scope> scopes;
  std::vector<Range> ranges;
  std::string range_names;  ///< of each range in turn, ended by a NUL
  std::vector<CounterValue> counters;
  std::vector<DeclaredWork> work;
  std::vector<InstructionCount> instructions;
  std::vector<char> cubins;
  std::vector<Origin> origins;
  std::vector<Operator> operators;
};

}  // namespace kernelprof
