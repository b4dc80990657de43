// The simulated machine that the stand-in driver and the stand-in CUPTI share. It runs no kernel:
// work only takes time, on the real clock. A kernel with "spin" in its name takes its first
// argument in nanoseconds, any other a time that grows with its threads. The one called
// "fault" ruins its context.
#pragma once

#include <cuda.h>
#include <cupti.h>

#include <array>
#include <cstdint>
#include <functional>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

struct CUfunc_st {
  std::string name;
  int registers;
  int static_shared;
  /// The cubin that it is from; empty for any other image.
  std::string_view image{};
};

struct Work {
  enum { kKernel, kCopy, kMemset, kDriverCall, kRuntimeCall, kAllocation, kRelease } kind;
  CUfunction function = nullptr;
  std::array<unsigned, 3> grid{}, block{};
  unsigned dynamic_shared = 0;
  std::array<unsigned, 3> cluster{};
  size_t bytes = 0;
  CUpti_ActivityMemcpyKind direction = CUPTI_ACTIVITY_MEMCPY_KIND_UNKNOWN;
  int64_t duration = 0;
  int64_t start = 0;
  uint32_t correlation = 0;
  uint32_t graph = 0;
  uint32_t node = 0;
  CUstream stream = nullptr;
  CUpti_ActivityMemoryKind host_memory = CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE;
  /// Of an API call; and `address` of an allocation.
  CUpti_CallbackId call = 0;
  int result = 0;
  uint32_t thread = 0;
  uint64_t address = 0;
  bool faults = false;
  bool holds = false;

  uint64_t blocks() const { return uint64_t{grid[0]} * grid[1] * grid[2]; }
  uint64_t threads() const { return blocks() * block[0] * block[1] * block[2]; }
};

struct CUgraphNode_st {
  uint64_t id;
};

struct CUgraph_st {
  uint32_t id;
  std::vector<Work> nodes{};
  bool invalid = false;
};

struct CUstream_st {
  CUcontext context;
  unsigned id;
  bool blocking;
  int64_t busy_until = 0;
  CUgraph capture = nullptr;
  /// Until it is waited for, work follows without a gap, however late a loaded host sends it.
  bool held = false;
};

struct CUctx_st {
  int device;
  unsigned long long id = 0;      ///< 0 while destroyed
  std::vector<CUstream> streams;  ///< the legacy stream first
  bool primary = true;            ///< else its handle dangles once it is destroyed
  int64_t faults_at = 0;          ///< from then on, every call in it fails
};

namespace standin {

constexpr int kDevices = 2;
/// Of any kernel that is launched in clusters.
constexpr int kActiveClusters = 64;

/// What CUPTI hangs into the driver.
class Tool {
 public:
  virtual bool watches(CUpti_CallbackId id) = 0;
  virtual bool records(CUpti_CallbackDomain domain, CUpti_CallbackId id) = 0;
  virtual bool traces_kernels() = 0;
  /// Whether a kernel that is launched now is patched, and so slowed.
  virtual bool patches_kernels() = 0;
  virtual void on_resource(CUpti_CallbackId id, CUpti_ResourceData data) = 0;
  virtual void on_call(CUpti_CallbackId id, CUpti_CallbackData& call) = 0;
  virtual void on_work(const Work& work) = 0;
};

extern Tool* tool;
/// Guards the machine. Never held while sleeping, or while the product's callbacks run.
extern std::mutex& machine;

bool initialized();
CUcontext current();
/// Why calls in this context fail, if they do.
CUresult state_of(CUcontext context);
/// Null for a handle that means nothing. `context` says what a default stream means.
CUstream resolve(CUstream handle, CUcontext context = current());
/// The function behind a CUfunction or a CUkernel, or null.
CUfunction launchable(CUfunction handle);
int64_t now();
void sleep_until(int64_t time);

/// Runs `body` between the callbacks of a driver call, and records the call. Only one that is
/// watched or recorded has a correlation id; inside a runtime call it has that call's.
CUresult traced(CUpti_CallbackId id, const void* params, const char* symbol,
                const std::function<CUresult(uint32_t correlation)>& body);
inline CUresult traced(CUpti_CallbackId id, const std::function<CUresult(uint32_t)>& body) {
  return traced(id, nullptr, nullptr, body);
}
/// Whether `pointer` came from cuMemAllocHost.
bool is_pinned(const void* pointer);

/// Counts a call, and returns the error that a test has ordered for it, or 0.
int enter(const char* function);
/// Whether this thread's calls are the profiled program's, which `standin_fail` leaves alone.
extern thread_local bool spared;
/// Marks a callback of the product's, in which it may make no driver call but to synchronise. With
/// "callbacks_hold_driver", other threads' calls wait for it.
struct InCallback {
  InCallback();
  ~InCallback();
};
void restart_correlation_ids();
/// Whether a test has made this function fail.
bool is_failing(const char* function);
/// A misuse that the real thing would punish, sooner or later. Tests fail on any.
void violation(const std::string& what);
/// Counts live objects of a kind.
void tally(const char* kind, long change);
/// A number that a test has set, or 0.
long option(const char* name);

}  // namespace standin

#define STANDIN_DRIVER_CALL_WITHOUT_CONTEXT()                                          \
  if (const int fault = standin::enter(__func__)) return static_cast<CUresult>(fault); \
  if (!standin::initialized()) return CUDA_ERROR_NOT_INITIALIZED

#define STANDIN_DRIVER_CALL()            \
  STANDIN_DRIVER_CALL_WITHOUT_CONTEXT(); \
  if (const CUresult state = standin::state_of(standin::current())) return state
