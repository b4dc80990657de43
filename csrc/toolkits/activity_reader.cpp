#include "toolkits/activity_reader.h"

#include <time.h>

#include <cstdlib>
#include <unordered_map>

#include "cuda/cupti_api.h"
#include "error.h"
#include "names.h"
#include "toolkits/driver_calls.h"

namespace kernelprof {
namespace {

/// How far two readings of what should be one clock may differ.
constexpr int64_t kClockSlackNs = 60'000'000'000;
constexpr int kClockReadings = 32;
/// Threads may report their submissions this far out of order.
constexpr uint32_t kRacingSubmissions = 16;

constexpr const char* kForeignClock =
    "CUPTI's timestamps are not nanoseconds of the system clock; torch.profiler, if it was used "
    "in this process, replaces that clock for good";

bool is_near(int64_t time_ns, clockid_t clock) {
  timespec now{};
  clock_gettime(clock, &now);
  return std::abs(time_ns - (now.tv_sec * 1'000'000'000 + now.tv_nsec)) < kClockSlackNs;
}

/// Correlation ids wrap around, after hours of a busy program.
bool is_after(uint32_t correlation, uint32_t other) {
  return static_cast<int32_t>(correlation - other) > 0;
}

void keep_latest(std::optional<uint32_t>& latest, uint32_t correlation) {
  if (correlation && (!latest || is_after(correlation, *latest))) latest = correlation;
}

/// Our time less CUPTI's. A range owns the calls inside it, which may end a microsecond before it
/// does, so one reading that was interrupted would lose launches: the quickest of many counts.
int64_t offset_from_cupti(const Clock& clock) {
  int64_t offset = 0, quickest = INT64_MAX;
  for (int reading = 0; reading < kClockReadings; ++reading) {
    uint64_t stamp = 0;
    const int64_t before = clock.now();
    KP_CUPTI(cuptiGetTimestamp, &stamp);
    if (const int64_t took = clock.now() - before; took < quickest) {
      quickest = took;
      offset = before + took / 2 - static_cast<int64_t>(stamp);
    }
  }
  return offset;
}

}  // namespace

void require_system_clock() {
  uint64_t stamp = 0;
  KP_CUPTI(cuptiGetTimestamp, &stamp);
  // The second is CUPTI's clock under WSL.
  if (!is_near(stamp, CLOCK_REALTIME) && !is_near(stamp, CLOCK_MONOTONIC_RAW)) {
    throw Error(kForeignClock);
  }
}

/// The reading of one buffer. The fields that it reads lie at the same offsets in every version
/// of these records from CUPTI 12.6 to 13.5.
class ActivityReader::Walk {
 public:
  Walk(ActivityReader& reader, std::vector<cudaOccDeviceProp> limits)
      : reader_(reader), limits_(std::move(limits)), now_ns_(reader.owner_.clock.now()) {}

  void add(const CUpti_Activity& record) {
    switch (record.kind) {
      case CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL:
        return add_kernel(reinterpret_cast<const CUpti_ActivityKernel9&>(record));
      case CUPTI_ACTIVITY_KIND_MEMCPY: {
        const auto& copy = reinterpret_cast<const CUpti_ActivityMemcpy5&>(record);
        return add_copy(copy, copy.copyKind, copy.srcKind, copy.dstKind);
      }
      case CUPTI_ACTIVITY_KIND_MEMCPY2: {
        const auto& copy = reinterpret_cast<const CUpti_ActivityMemcpyPtoP4&>(record);
        return add_copy(copy, CUPTI_ACTIVITY_MEMCPY_KIND_PTOP, copy.srcKind, copy.dstKind);
      }
      case CUPTI_ACTIVITY_KIND_MEMSET: {
        const auto& set = reinterpret_cast<const CUpti_ActivityMemset4&>(record);
        return add_copy(set, kMemset, CUPTI_ACTIVITY_MEMORY_KIND_UNKNOWN, set.memoryKind);
      }
      case CUPTI_ACTIVITY_KIND_DRIVER:
        return add_call(reinterpret_cast<const CUpti_ActivityAPI&>(record), driver_functions_);
      case CUPTI_ACTIVITY_KIND_RUNTIME:
        return add_call(reinterpret_cast<const CUpti_ActivityAPI&>(record), runtime_functions_);
      case CUPTI_ACTIVITY_KIND_MEMORY2:
        return add_allocation(reinterpret_cast<const CUpti_ActivityMemory4&>(record));
      default:
        return;
    }
  }

  int64_t finish() {
    reader_.owner_.sink->write(batch_);
    if (latest_) {
      std::lock_guard lock(reader_.mutex_);
      keep_latest(reader_.latest_read_, *latest_);
    }
    if (foreign_clock_) {
      reader_.owner_.sink->warn(std::string("Some times were discarded: ") + kForeignClock + ".");
    }
    return gpu_ns_;
  }

 private:
  struct Kernel {
    uint32_t symbol = 0;
    int device = kAbsent;
    BlockResources resources{};
    int active_blocks = kAbsent;
  };

  template <class Activity>
  bool hidden(const Activity& activity) {
    keep_latest(latest_, activity.correlationId);
    return reader_.correlations_.is_hidden(activity.correlationId);
  }

  int64_t host_time(uint64_t stamp) {
    if (stamp == 0) return kAbsent;
    const int64_t time = static_cast<int64_t>(stamp) + reader_.cupti_to_host_ns_;
    if (time >= reader_.began_ns_ - kClockSlackNs && time <= now_ns_ + kClockSlackNs) return time;
    foreign_clock_ = true;
    return kAbsent;
  }

  template <class Activity, class Record>
  void copy_times(const Activity& from, Record& to) {
    to.correlation = from.correlationId;
    to.start_ns = from.end < from.start ? kAbsent : host_time(from.start);
    to.duration_ns = to.start_ns == kAbsent ? kAbsent : static_cast<int64_t>(from.end - from.start);
  }

  template <class Activity, class Record>
  Correlations::Origin copy_common(const Activity& from, Record& to) {
    const auto origin = reader_.correlations_.origin(from.correlationId);
    to.scope = origin.scope;
    to.caller = origin.caller;
    to.device = static_cast<int16_t>(from.deviceId);
    to.context = static_cast<int16_t>(from.contextId);
    to.stream = static_cast<int32_t>(from.streamId);
    to.graph_node = from.graphId ? static_cast<int64_t>(from.graphNodeId) : kAbsent;
    copy_times(from, to);
    if (to.duration_ns > 0) gpu_ns_ += to.duration_ns;
    return origin;
  }

  template <class Activity>
  void add_copy(const Activity& activity, uint8_t kind, uint8_t source, uint8_t target) {
    // A hidden one is CUPTI's own, to restore memory between passes.
    if (hidden(activity) || activity.correlationId > reader_.last_correlation_) return;
    Copy& copy = batch_.copies.emplace_back();
    copy_common(activity, copy);
    copy.bytes = static_cast<int64_t>(activity.bytes);
    copy.kind = kind;
    copy.source_memory = source;
    copy.target_memory = target;
  }

  void add_call(const CUpti_ActivityAPI& activity, const ApiFunctions& functions) {
    if (hidden(activity) || activity.cbid >= functions.names.size()) return;
    if (host_time(activity.start) > reader_.last_ns_) return;
    ApiCall& call = batch_.api.emplace_back();
    copy_times(activity, call);
    call.name = functions.names[activity.cbid];
    call.thread = static_cast<int32_t>(activity.threadId);
    call.result = static_cast<int32_t>(activity.returnValue);
  }

  void add_allocation(const CUpti_ActivityMemory4& activity) {
    if (hidden(activity) || host_time(activity.timestamp) > reader_.last_ns_) return;
    batch_.allocations.push_back(
        {host_time(activity.timestamp), static_cast<int64_t>(activity.bytes),
         static_cast<int64_t>(activity.address), activity.correlationId,
         reader_.correlations_.origin(activity.correlationId).caller,
         static_cast<int16_t>(activity.deviceId), static_cast<uint8_t>(activity.memoryKind),
         activity.memoryOperationType == CUPTI_ACTIVITY_MEMORY_OPERATION_TYPE_RELEASE});
  }

  void add_kernel(const CUpti_ActivityKernel9& activity) {
    // A hidden one is recorded with its counters.
    if (hidden(activity) || activity.correlationId > reader_.last_correlation_) return;
    Launch& launch = batch_.launches.emplace_back();
    if (copy_common(activity, launch).is_trial) launch.flags |= kTrial;
    launch.grid[0] = activity.gridX;
    launch.grid[1] = activity.gridY;
    launch.grid[2] = activity.gridZ;
    launch.block[0] = static_cast<uint16_t>(activity.blockX);
    launch.block[1] = static_cast<uint16_t>(activity.blockY);
    launch.block[2] = static_cast<uint16_t>(activity.blockZ);
    launch.registers_per_thread = static_cast<int16_t>(activity.registersPerThread);
    launch.shared_bytes = activity.staticSharedMemory + activity.dynamicSharedMemory;
    launch.dynamic_shared_bytes = activity.dynamicSharedMemory;

    const char* name = activity.name;
    auto [entry, is_new] = kernels_.try_emplace(name);
    Kernel& kernel = entry->second;
    if (is_new) kernel.symbol = symbols().intern(name ? name : "(unnamed)");
    launch.symbol = kernel.symbol;

    const BlockResources resources{
        activity.blockX * activity.blockY * activity.blockZ, activity.registersPerThread,
        activity.staticSharedMemory, activity.dynamicSharedMemory,
        activity.isSharedMemoryCarveoutRequested ? int{activity.sharedMemoryCarveoutRequested}
                                                 : int{SHAREDMEM_CARVEOUT_DEFAULT}};
    if (activity.deviceId >= limits_.size()) return;
    if (kernel.device != launch.device || !(kernel.resources == resources)) {
      kernel.device = launch.device;
      kernel.resources = resources;
      kernel.active_blocks = active_blocks_per_sm(limits_[activity.deviceId], resources);
    }
    launch.active_blocks_per_sm = static_cast<int16_t>(kernel.active_blocks);
  }

  ActivityReader& reader_;
  const std::vector<cudaOccDeviceProp> limits_;
  const int64_t now_ns_;
  const ApiFunctions& driver_functions_ = api_functions(CUPTI_CB_DOMAIN_DRIVER_API);
  const ApiFunctions& runtime_functions_ = api_functions(CUPTI_CB_DOMAIN_RUNTIME_API);
  Batch batch_;
  std::optional<uint32_t> latest_;
  int64_t gpu_ns_ = 0;
  bool foreign_clock_ = false;
  /// By the address of the name, which is only known to mean one thing within a buffer.
  std::unordered_map<const char*, Kernel> kernels_;
};

ActivityReader::ActivityReader(const Owner& owner, Correlations& correlations)
    : owner_(owner), correlations_(correlations) {
  require_system_clock();
  cupti_to_host_ns_ = offset_from_cupti(owner_.clock);
  began_ns_ = owner_.clock.now();
}

bool ActivityReader::has_reached(uint32_t correlation) {
  std::lock_guard lock(mutex_);
  return latest_read_ && !is_after(correlation, *latest_read_);
}

void ActivityReader::set_occupancy_limits(std::vector<cudaOccDeviceProp> limits) {
  std::lock_guard lock(mutex_);
  limits_ = std::move(limits);
}

void ActivityReader::ignore_after(uint32_t correlation) {
  last_correlation_ = correlation + kRacingSubmissions;
  last_ns_ = owner_.clock.now();
}

int64_t ActivityReader::read(uint8_t* buffer, size_t valid_bytes) {
  std::unique_lock lock(mutex_);
  Walk walk(*this, limits_);
  lock.unlock();

  const auto next = cupti().cuptiActivityGetNextRecord;
  CUpti_Activity* record = nullptr;
  CUptiResult result;
  while ((result = next(buffer, valid_bytes, &record)) == CUPTI_SUCCESS) walk.add(*record);
  const int64_t gpu_ns = walk.finish();
  if (result == CUPTI_ERROR_INVALID_KIND) {
    owner_.sink->count_dropped(1);  // an incomplete record
  } else if (result != CUPTI_ERROR_MAX_LIMIT_REACHED) {
    check(result, "cuptiActivityGetNextRecord");
  }
  return gpu_ns;
}

}  // namespace kernelprof
