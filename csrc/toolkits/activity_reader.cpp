#include "toolkits/activity_reader.h"

#include <algorithm>
#include <cstring>
#include <string_view>
#include <unordered_map>

#include "cuda/cupti_api.h"
#include "error.h"
#include "names.h"
#include "toolkits/cupti_clock.h"
#include "toolkits/driver_calls.h"

namespace kernelprof {
namespace {

/// Threads may report their submissions this far out of order.
constexpr uint32_t kRacingSubmissions = 16;

void keep_latest(std::optional<uint32_t>& latest, uint32_t correlation) {
  if (correlation && (!latest || is_after(correlation, *latest))) latest = correlation;
}

/// The driver's own kernels for a graph's copies and memsets have names such as memcpy32_post.
std::optional<uint8_t> copy_kind_of(const char* kernel) {
  const std::string_view name = kernel ? kernel : "";
  const bool sets = name.rfind("memset", 0) == 0;
  if (!sets && name.rfind("memcpy", 0) != 0) return std::nullopt;
  const size_t digits = std::strspn(kernel + 6, "0123456789");
  if (!digits || (name.size() > 6 + digits && name[6 + digits] != '_')) return std::nullopt;
  return sets ? kMemset : uint8_t{CUPTI_ACTIVITY_MEMCPY_KIND_UNKNOWN};
}

}  // namespace

/// The reading of one buffer. The fields that it reads lie at the same offsets in every version
/// of these records from CUPTI 12.6 to 13.5.
class ActivityReader::Walk {
 public:
  Walk(ActivityReader& reader, std::vector<cudaOccDeviceProp> limits)
      : reader_(reader), limits_(std::move(limits)), now_ns_(reader.owner_.clock.now()) {}

  void add(CUpti_Activity& record) {
    switch (record.kind) {
      case CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL:
        return add_kernel(reinterpret_cast<CUpti_ActivityKernel9&>(record));
      case CUPTI_ACTIVITY_KIND_MEMCPY: {
        auto& copy = reinterpret_cast<CUpti_ActivityMemcpy5&>(record);
        return add_copy(copy, copy.bytes, copy.copyKind, copy.srcKind, copy.dstKind);
      }
      case CUPTI_ACTIVITY_KIND_MEMCPY2: {
        auto& copy = reinterpret_cast<CUpti_ActivityMemcpyPtoP4&>(record);
        return add_copy(copy, copy.bytes, CUPTI_ACTIVITY_MEMCPY_KIND_PTOP, copy.srcKind,
                        copy.dstKind);
      }
      case CUPTI_ACTIVITY_KIND_MEMSET: {
        auto& set = reinterpret_cast<CUpti_ActivityMemset4&>(record);
        return add_copy(set, set.bytes, kMemset, CUPTI_ACTIVITY_MEMORY_KIND_UNKNOWN,
                        set.memoryKind);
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
    Sink& sink = *reader_.owner_.sink;
    if (foreign_clock_) {
      note_foreign_clock();
      sink.warn(code::kTimingFailed,
                std::string("Some times were discarded: ") + kForeignClock + ".");
    }
    if (stray_nodes_) {
      sink.warn(
          code::kMissingDetails,
          "Some of a graph's work is in no region, as CUPTI did not say which call launched it. "
          "Before 13.1 Update 1, it does so only in a process's first profile.");
    }
    if (disguised_copies_) {
      sink.warn(
          code::kMissingDetails,
          "Some copies and memsets in a graph have no size or direction: CUPTI reports them as "
          "kernels if the graph was built before the profile began.");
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

  /// As `hidden`, for GPU work, whose id it clears if that is wrong.
  template <class Activity>
  bool left_out(Activity& activity) {
    if (activity.graphId && !reader_.correlations_.origin(activity.correlationId).is_graph) {
      activity.correlationId = 0;
      stray_nodes_ = true;
    }
    return hidden(activity) || activity.correlationId > reader_.last_correlation_;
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
    to.correlation = reader_.correlations_.unique(from.correlationId);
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
  void add_copy(Activity& activity, int64_t bytes, uint8_t kind, uint8_t source, uint8_t target) {
    if (left_out(activity)) return;  // CUPTI's own restore memory between passes
    Copy& copy = batch_.copies.emplace_back();
    copy_common(activity, copy);
    copy.bytes = bytes;
    copy.kind = kind;
    copy.source_memory = source;
    copy.target_memory = target;
  }

  void add_call(const CUpti_ActivityAPI& activity, const ApiFunctions& functions) {
    if (hidden(activity) || activity.cbid >= functions.names.size()) return;
    if (host_time(activity.start) > reader_.last_ns_)
      return reader_.ignore_work_after(activity.correlationId);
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
         static_cast<int64_t>(activity.address),
         reader_.correlations_.unique(activity.correlationId),
         reader_.correlations_.origin(activity.correlationId).caller,
         static_cast<int16_t>(activity.deviceId), static_cast<uint8_t>(activity.memoryKind),
         activity.memoryOperationType == CUPTI_ACTIVITY_MEMORY_OPERATION_TYPE_RELEASE});
  }

  void add_kernel(CUpti_ActivityKernel9& activity) {
    if (const auto kind = activity.graphId ? copy_kind_of(activity.name) : std::nullopt) {
      disguised_copies_ = true;
      constexpr auto kUnknown = CUPTI_ACTIVITY_MEMORY_KIND_UNKNOWN;
      return add_copy(activity, kAbsent, *kind, kUnknown, kUnknown);
    }
    if (left_out(activity)) return;  // a replayed one is recorded with its counters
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
    launch.active_blocks_per_sm = static_cast<int16_t>(
        within_clusters(kernel.active_blocks, activity.maxActiveClusters,
                        activity.clusterX * activity.clusterY * activity.clusterZ,
                        limits_[activity.deviceId].numSms));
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
  bool stray_nodes_ = false;
  bool disguised_copies_ = false;
  /// By the address of the name, which is only known to mean one thing within a buffer.
  std::unordered_map<const char*, Kernel> kernels_;
};

ActivityReader::ActivityReader(const Owner& owner, Correlations& correlations)
    : owner_(owner), correlations_(correlations) {
  cupti_to_host_ns_ = synchronize_clocks(owner_.clock);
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

void ActivityReader::ignore_after(std::optional<uint32_t> correlation) {
  if (correlation) ignore_work_after(*correlation);
  last_ns_ = std::min(last_ns_.load(), owner_.clock.now());
}

void ActivityReader::ignore_work_after(uint32_t correlation) {
  std::lock_guard lock(mutex_);
  last_correlation_ = std::min(last_correlation_.load(), correlation + kRacingSubmissions);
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
