// The stand-in CUPTI: the range profiler. Its counters follow from each launch's shape and name.

#include <cupti_profiler_host.h>
#include <cupti_profiler_target.h>
#include <cupti_range_profiler.h>
#include <cupti_target.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <map>
#include <set>
#include <utility>

#include "cupti_standin.h"

using namespace standin;

namespace {

constexpr uint64_t kMagic = 0x6e69646e617473;
constexpr size_t kMostRanges = 16;

struct Range {
  double duration, blocks, threads;
  bool fp64, streaming, strided;
};

struct CounterImage {
  uint64_t magic;
  uint32_t metric_set;
  uint32_t ranges;
  Range range[kMostRanges];
};

}  // namespace

struct CUpti_RangeProfiler_Object {
  CUcontext context;
  size_t capacity = 0;
  uint32_t metric_set = 0;
  CounterImage* image = nullptr;
  bool started = false;
  bool pushed = false;
  int starts = 0;
  std::vector<Range> measured = {};
};

namespace {

std::mutex& mutex = *new std::mutex;
auto& profilers = *new std::map<CUcontext, CUpti_RangeProfiler_Object*>;
auto& metric_sets = *new std::vector<std::set<std::string>>;
bool profiler_initialized = false;

bool ends_with(const std::string& text, const std::string& end) {
  return text.size() >= end.size() && text.compare(text.size() - end.size(), end.size(), end) == 0;
}

/// The first three are what a GPU counts too. A kernel with "fp64" in its name fills that pipe,
/// and "increment" fills the DRAM.
double value_of(const std::string& metric, const Range& range) {
  if (metric == "gpu__time_duration.sum") return range.duration;
  if (metric == "sm__ctas_launched.sum") return range.blocks;
  if (metric == "smsp__threads_launched.sum") return range.threads;
  if (range.fp64 && metric.find("pipe_fp64") != metric.npos) return 95;
  if (range.fp64 && metric.rfind("sm__throughput", 0) == 0) return 95;
  if (ends_with(metric, "fma_pred_on.sum.peak_sustained"))
    return metric.find("dfma") != metric.npos ? 8448 : 16896;
  if (ends_with(metric, "_pred_on.sum.per_cycle_elapsed"))
    return range.fp64 && metric.find("dfma") != metric.npos ? 0.95 * 8448 : 0;
  if (range.strided && ends_with(metric, "per_sector_mem_global_op_ld.ratio")) return 4;
  if (range.strided && metric == "l1tex__t_requests_pipe_lsu_mem_global_op_ld.sum")
    return range.threads / 32;
  if (range.streaming && metric.rfind("gpu__dram_throughput", 0) == 0) return 92;
  for (const char* unused : {"aperture", "_atom", "_op_red", "pipe_xu", "tensor"}) {
    if (metric.find(unused) != metric.npos) return 0;
  }
  if (metric.find("issue_active.avg.per_cycle") != metric.npos) return 0.1;
  if (metric.find("_mem_local_") != metric.npos || metric.find("_mem_shared") != metric.npos)
    return 0;
  if (metric.find(".pct") != metric.npos) return 1 + std::fmod(range.threads + metric.size(), 17);
  return range.threads * (ends_with(metric, ".per_second") ? 8e9 / range.duration : 8);
}

CounterImage* as_ours(const uint8_t* data, size_t size) {
  auto* image = reinterpret_cast<CounterImage*>(const_cast<uint8_t*>(data));
  return size == sizeof *image && image->magic == kMagic ? image : nullptr;
}

CUptiResult refuse(const std::string& what) {
  violation(what);
  return CUPTI_ERROR_INVALID_PARAMETER;
}

}  // namespace

bool standin::replay(const Work& work) {
  std::unique_lock lock(mutex);
  const auto found = profilers.find(work.stream->context);
  if (found == profilers.end() || !found->second->started) return false;
  if (!found->second->pushed && !option("ranges_need_no_push")) return false;
  if (found->second->starts > 1 && option("second_start_measures_nothing")) return false;
  const Range range{static_cast<double>(work.duration),
                    static_cast<double>(work.blocks()),
                    static_cast<double>(work.threads()),
                    work.function->name.find("fp64") != std::string::npos,
                    work.function->name == "increment",
                    work.function->name.find("strided") != std::string::npos};
  for (long i = 0; i <= option("extra_ranges"); ++i) found->second->measured.push_back(range);
  lock.unlock();
  sleep_until(work.start + work.duration);
  return true;
}

bool standin::is_profiler_initialized() { return profiler_initialized; }

bool standin::holds_counters() {
  std::lock_guard lock(mutex);
  return !profilers.empty();
}

void standin::finalize_profiler() {
  std::lock_guard lock(mutex);
  tally("range profilers", -static_cast<int>(profilers.size()));
  for (const auto& entry : profilers) delete entry.second;
  profilers.clear();
  profiler_initialized = false;
}

#define STANDIN_CHECKED_CALL(Type)                               \
  STANDIN_CUPTI_CALL();                                          \
  if (params->structSize != Type##_STRUCT_SIZE || params->pPriv) \
  return refuse(std::string(__func__) + " with a wrong struct size or pPriv")

// The real library crashes when these come before cuptiProfilerInitialize.
#define STANDIN_PROFILER_CALL(Type)        \
  STANDIN_CHECKED_CALL(Type);              \
  if (!profiler_initialized) std::abort(); \
  std::lock_guard lock(mutex)

#define STANDIN_RANGE_CALL(Type)                                                           \
  STANDIN_PROFILER_CALL(Type);                                                             \
  if (!profilers.count(current()) || profilers[current()] != params->pRangeProfilerObject) \
    return refuse(std::string(__func__) + " on no range profiler of the current context"); \
  [[maybe_unused]] auto& self = *params->pRangeProfilerObject

extern "C" {

CUptiResult cuptiProfilerInitialize(CUpti_Profiler_Initialize_Params* params) {
  STANDIN_CHECKED_CALL(CUpti_Profiler_Initialize_Params);
  if (!initialized()) return CUPTI_ERROR_UNKNOWN;
  profiler_initialized = true;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiDeviceGetChipName(CUpti_Device_GetChipName_Params* params) {
  STANDIN_PROFILER_CALL(CUpti_Device_GetChipName_Params);
  params->pChipName = option("blackwell") ? "GB100" : "GH100";
  return CUPTI_SUCCESS;
}

CUptiResult cuptiProfilerDeviceSupported(CUpti_Profiler_DeviceSupported_Params* params) {
  STANDIN_PROFILER_CALL(CUpti_Profiler_DeviceSupported_Params);
  params->architecture = params->sli = params->confidentialCompute = params->cmp = params->wsl =
      CUPTI_PROFILER_CONFIGURATION_SUPPORTED;
  params->isSupported = params->vGpu = option("virtual_gpu")
                                           ? CUPTI_PROFILER_CONFIGURATION_DISABLED
                                           : CUPTI_PROFILER_CONFIGURATION_SUPPORTED;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiProfilerGetCounterAvailability(
    CUpti_Profiler_GetCounterAvailability_Params* params) {
  STANDIN_PROFILER_CALL(CUpti_Profiler_GetCounterAvailability_Params);
  if (profilers.count(params->ctx) || is_sampling_enabled()) return CUPTI_ERROR_HARDWARE_BUSY;
  params->counterAvailabilityImageSize = sizeof kMagic;
  if (params->pCounterAvailabilityImage)
    std::memcpy(params->pCounterAvailabilityImage, &kMagic, sizeof kMagic);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiProfilerHostInitialize(CUpti_Profiler_Host_Initialize_Params* params) {
  STANDIN_HOST_CALL();
  const uint8_t* availability = params->pCounterAvailabilityImage;
  if (availability && std::memcmp(availability, &kMagic, sizeof kMagic) != 0) {
    return refuse("a counter availability image that CUPTI did not fill");
  }
  params->pCounterAvailabilityImage = nullptr;
  return REAL(cuptiProfilerHostInitialize)(params);
}

CUptiResult cuptiRangeProfilerEnable(CUpti_RangeProfiler_Enable_Params* params) {
  STANDIN_PROFILER_CALL(CUpti_RangeProfiler_Enable_Params);
  if (params->ctx != current()) return refuse("a range profiler for a context that is not current");
  if (is_sampling_enabled() || is_patching()) return refuse("a range profiler beside another tool");
  if (!profilers.empty()) return CUPTI_ERROR_HARDWARE_BUSY;
  if (option("mps") || option("green_context")) return CUPTI_ERROR_UNKNOWN;
  params->pRangeProfilerObject = profilers[params->ctx] =
      new CUpti_RangeProfiler_Object{params->ctx};
  tally("range profilers", 1);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiRangeProfilerDisable(CUpti_RangeProfiler_Disable_Params* params) {
  STANDIN_PROFILER_CALL(CUpti_RangeProfiler_Disable_Params);
  if (profilers.empty() || profilers.begin()->second != params->pRangeProfilerObject)
    return refuse("a range profiler was disabled twice");
  auto& self = *params->pRangeProfilerObject;
  if (!self.context->id) violation("a range profiler outlived its context");
  if (self.context != current() && option("disable_needs_context"))
    return CUPTI_ERROR_INVALID_CONTEXT;
  if (self.started && !is_failing("cuptiRangeProfilerStop"))
    violation("a range profiler was disabled before it was stopped");
  profilers.erase(self.context);
  delete &self;
  tally("range profilers", -1);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiRangeProfilerGetCounterDataSize(
    CUpti_RangeProfiler_GetCounterDataSize_Params* params) {
  STANDIN_RANGE_CALL(CUpti_RangeProfiler_GetCounterDataSize_Params);
  if (!params->maxNumOfRanges || params->maxNumRangeTreeNodes < params->maxNumOfRanges) {
    return refuse("a counter image without room for its ranges");
  }
  self.capacity = std::min(params->maxNumOfRanges, kMostRanges);
  const std::set<std::string> names(params->pMetricNames,
                                    params->pMetricNames + params->numMetrics);
  self.metric_set = std::find(metric_sets.begin(), metric_sets.end(), names) - metric_sets.begin();
  if (self.metric_set == metric_sets.size()) metric_sets.push_back(names);
  params->counterDataSize = sizeof(CounterImage);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiRangeProfilerCounterDataImageInitialize(
    CUpti_RangeProfiler_CounterDataImage_Initialize_Params* params) {
  STANDIN_RANGE_CALL(CUpti_RangeProfiler_CounterDataImage_Initialize_Params);
  if (!self.capacity || params->counterDataSize != sizeof(CounterImage)) {
    return refuse("a counter image of a size that CUPTI did not give");
  }
  new (params->pCounterData) CounterImage{kMagic, self.metric_set, 0, {}};
  return CUPTI_SUCCESS;
}

CUptiResult cuptiRangeProfilerSetConfig(CUpti_RangeProfiler_SetConfig_Params* params) {
  STANDIN_RANGE_CALL(CUpti_RangeProfiler_SetConfig_Params);
  CUpti_Profiler_Host_GetNumOfPasses_Params passes{
      CUpti_Profiler_Host_GetNumOfPasses_Params_STRUCT_SIZE, nullptr, params->configSize,
      const_cast<uint8_t*>(params->pConfig), 0};
  self.image = as_ours(params->pCounterDataImage, params->counterDataImageSize);
  if (!self.image || REAL(cuptiProfilerHostGetNumOfPasses)(&passes) != CUPTI_SUCCESS ||
      params->range != CUPTI_AutoRange || params->replayMode != CUPTI_KernelReplay ||
      !params->maxRangesPerPass || params->numNestingLevels != 1 || params->minNestingLevel != 1 ||
      params->targetNestingLevel != 1 || params->passIndex != 0) {
    return refuse("a bad range profiler configuration");
  }
  return CUPTI_SUCCESS;
}

CUptiResult cuptiRangeProfilerStart(CUpti_RangeProfiler_Start_Params* params) {
  STANDIN_RANGE_CALL(CUpti_RangeProfiler_Start_Params);
  if (!self.image || self.started) return refuse("a range profiler started twice, or unconfigured");
  if (self.starts++ && option("second_start_fails")) return CUPTI_ERROR_INVALID_OPERATION;
  self.started = true;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiRangeProfilerPushRange(CUpti_RangeProfiler_PushRange_Params* params) {
  STANDIN_RANGE_CALL(CUpti_RangeProfiler_PushRange_Params);
  if (!self.started || self.pushed || !params->pRangeName) return refuse("a bad push of a range");
  self.pushed = true;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiRangeProfilerPopRange(CUpti_RangeProfiler_PopRange_Params* params) {
  STANDIN_RANGE_CALL(CUpti_RangeProfiler_PopRange_Params);
  if (!std::exchange(self.pushed, false)) return refuse("a range was popped that was not pushed");
  return CUPTI_SUCCESS;
}

CUptiResult cuptiRangeProfilerStop(CUpti_RangeProfiler_Stop_Params* params) {
  STANDIN_RANGE_CALL(CUpti_RangeProfiler_Stop_Params);
  if (!self.started) return refuse("a range profiler stopped that was not running");
  if (self.pushed && !is_failing("cuptiRangeProfilerPopRange")) violation("a range was left open");
  self.started = self.pushed = false;
  params->isAllPassSubmitted = 1;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiRangeProfilerDecodeData(CUpti_RangeProfiler_DecodeData_Params* params) {
  STANDIN_RANGE_CALL(CUpti_RangeProfiler_DecodeData_Params);
  if (!self.image || self.image->magic != kMagic) return refuse("decoding into a lost image");
  params->numOfRangeDropped = 0;
  for (const Range& range : self.measured) {
    if (self.image->ranges == self.capacity) {
      ++params->numOfRangeDropped;
    } else {
      self.image->range[self.image->ranges++] = range;
    }
  }
  self.measured.clear();
  return CUPTI_SUCCESS;
}

CUptiResult cuptiRangeProfilerGetCounterDataInfo(
    CUpti_RangeProfiler_GetCounterDataInfo_Params* params) {
  STANDIN_CHECKED_CALL(CUpti_RangeProfiler_GetCounterDataInfo_Params);
  const CounterImage* image = as_ours(params->pCounterDataImage, params->counterDataImageSize);
  if (!image) return REAL(cuptiRangeProfilerGetCounterDataInfo)(params);
  params->numTotalRanges = image->ranges;
  return CUPTI_SUCCESS;
}

// Like the real one, it reports success for a range or a metric that is not there.
CUptiResult cuptiProfilerHostEvaluateToGpuValues(
    CUpti_Profiler_Host_EvaluateToGpuValues_Params* params) {
  STANDIN_CHECKED_CALL(CUpti_Profiler_Host_EvaluateToGpuValues_Params);
  const CounterImage* image = as_ours(params->pCounterDataImage, params->counterDataImageSize);
  if (!image) return REAL(cuptiProfilerHostEvaluateToGpuValues)(params);
  std::lock_guard lock(mutex);
  for (size_t i = 0; i < params->numMetrics; ++i) {
    const char* name = params->ppMetricNames[i];
    params->pMetricValues[i] = params->rangeIndex >= image->ranges ? INFINITY
                               : !metric_sets[image->metric_set].count(name) || option(name)
                                   ? NAN
                                   : value_of(name, image->range[params->rangeIndex]);
  }
  return CUPTI_SUCCESS;
}
}
