#include "metrics/range_profiler.h"

#include <atomic>
#include <utility>

#include "cuda/cupti_api.h"
#include "error.h"

namespace kernelprof {
namespace {

/// One more than we expect, so that an intruder is counted rather than dropped.
constexpr size_t kRangeCapacity = 2;

/// The other calls in this file crash unless this one has succeeded.
void initialize_profiler() {
  KP_PARAMS(CUpti_Profiler_Initialize_Params, params);
  load_counter_libraries();
  KP_CUPTI(cuptiProfilerInitialize, &params);
}

/// There is only ever one, so it needs no lock.
struct RangeProfiler {
  std::atomic<CUcontext> context{nullptr};
  CUpti_RangeProfiler_Object* object = nullptr;
  /// CUPTI may use these two until it is disabled.
  std::shared_ptr<MetricSet> metrics;
  Image counter_data;
  /// Its last replay went well.
  bool is_ready = false;
  /// No replay has failed for coming after another.
  bool can_be_reused = true;
};
RangeProfiler& ranges = *new RangeProfiler;

void clear_counter_data() {
  KP_PARAMS(CUpti_RangeProfiler_CounterDataImage_Initialize_Params, image);
  image.pRangeProfilerObject = ranges.object;
  image.counterDataSize = ranges.counter_data.size();
  image.pCounterData = ranges.counter_data.data();
  KP_CUPTI(cuptiRangeProfilerCounterDataImageInitialize, &image);
}

void enable_ranges(CUcontext context, const std::shared_ptr<MetricSet>& metrics) {
  free_counters();
  KP_PARAMS_UP_TO(pRangeProfilerObject, CUpti_RangeProfiler_Enable_Params, enable);
  enable.ctx = context;
  KP_CUPTI(cuptiRangeProfilerEnable, &enable);
  ranges.context = context;
  ranges.object = enable.pRangeProfilerObject;
  ranges.metrics = metrics;

  auto names = c_strings(metrics->names());
  KP_PARAMS(CUpti_RangeProfiler_GetCounterDataSize_Params, size);
  size.pRangeProfilerObject = ranges.object;
  size.pMetricNames = names.data();
  size.numMetrics = names.size();
  size.maxNumOfRanges = size.maxNumRangeTreeNodes = kRangeCapacity;
  KP_CUPTI(cuptiRangeProfilerGetCounterDataSize, &size);
  ranges.counter_data.assign(size.counterDataSize, 0);
  clear_counter_data();

  KP_PARAMS(CUpti_RangeProfiler_SetConfig_Params, config);
  config.pRangeProfilerObject = ranges.object;
  config.configSize = metrics->config().size();
  config.pConfig = metrics->config().data();
  config.counterDataImageSize = ranges.counter_data.size();
  config.pCounterDataImage = ranges.counter_data.data();
  config.range = CUPTI_AutoRange;
  config.replayMode = CUPTI_KernelReplay;
  config.maxRangesPerPass = kRangeCapacity;
  config.numNestingLevels = config.minNestingLevel = config.targetNestingLevel = 1;
  KP_CUPTI(cuptiRangeProfilerSetConfig, &config);
}

void start_ranges() {
  KP_PARAMS(CUpti_RangeProfiler_Start_Params, start);
  start.pRangeProfilerObject = ranges.object;
  KP_CUPTI(cuptiRangeProfilerStart, &start);
}

}  // namespace

void require_support(int device, CUpti_Profiler_API api) {
  initialize_profiler();
  KP_PARAMS_UP_TO(api, CUpti_Profiler_DeviceSupported_Params, params);
  params.cuDevice = device;
  params.api = api;
  KP_CUPTI(cuptiProfilerDeviceSupported, &params);
  if (params.isSupported == CUPTI_PROFILER_CONFIGURATION_SUPPORTED) return;
  std::string message = "CUPTI cannot read the counters of device " + std::to_string(device);
  for (const auto& [level, obstacle] :
       {std::pair{params.architecture, "its architecture"}, std::pair{params.sli, "SLI"},
        std::pair{params.vGpu, "the virtual GPU's settings"},
        std::pair{params.confidentialCompute, "confidential computing"},
        std::pair{params.cmp, "its being a mining card"}, std::pair{params.wsl, "WSL"}}) {
    if (level == CUPTI_PROFILER_CONFIGURATION_UNSUPPORTED ||
        level == CUPTI_PROFILER_CONFIGURATION_DISABLED) {
      message += std::string(", because of ") + obstacle;
    }
  }
  throw Error(message);
}

CUcontext counters_holder() { return ranges.context; }

void free_counters() {
  ranges.is_ready = false;
  if (!ranges.context) return;
  KP_PARAMS(CUpti_RangeProfiler_Disable_Params, params);
  params.pRangeProfilerObject = ranges.object;
  KP_CUPTI(cuptiRangeProfilerDisable, &params);
  forget_range_profilers();
}

void forget_range_profilers() {
  ranges.context = nullptr;
  ranges.is_ready = false;
  ranges.metrics.reset();
}

std::string chip_name(int device) {
  initialize_profiler();
  KP_PARAMS(CUpti_Device_GetChipName_Params, params);
  params.deviceIndex = device;
  KP_CUPTI(cuptiDeviceGetChipName, &params);
  return params.pChipName;
}

Image counter_availability(CUcontext context, int device) {
  require_support(device, CUPTI_PROFILER_RANGE_PROFILING);
  free_counters();
  KP_PARAMS_UP_TO(pCounterAvailabilityImage, CUpti_Profiler_GetCounterAvailability_Params, params);
  params.ctx = context;
  KP_CUPTI(cuptiProfilerGetCounterAvailability, &params);
  Image image(params.counterAvailabilityImageSize);
  params.pCounterAvailabilityImage = image.data();
  KP_CUPTI(cuptiProfilerGetCounterAvailability, &params);
  return image;
}

Replay::Replay(CUcontext context, const std::shared_ptr<MetricSet>& metrics) {
  const bool is_ready = std::exchange(ranges.is_ready, false) && ranges.can_be_reused;
  if (is_ready && ranges.context == context && ranges.metrics == metrics) {
    try {
      clear_counter_data();
      start_ranges();
      is_reuse_ = true;
    } catch (const Error&) {  // a new one may do what this one will not
    }
  }
  if (!is_reuse_) {
    enable_ranges(context, metrics);
    start_ranges();
  }
  // Users report that even automatic ranges are measured only inside a pushed one. Others push
  // none, so a refusal is no reason to give up.
  KP_PARAMS(CUpti_RangeProfiler_PushRange_Params, push);
  push.pRangeProfilerObject = ranges.object;
  push.pRangeName = "kernelprof";
  pushed_ = cupti().cuptiRangeProfilerPushRange(&push) == CUPTI_SUCCESS;
}

// Still running only if the launch failed, which is the program's to report.
Replay::~Replay() {
  if (running_) static_cast<void>(stop());
}

CUptiResult Replay::stop() {
  running_ = false;
  KP_PARAMS(CUpti_RangeProfiler_PopRange_Params, pop);
  pop.pRangeProfilerObject = ranges.object;
  if (pushed_) static_cast<void>(cupti().cuptiRangeProfilerPopRange(&pop));  // the count will tell
  KP_PARAMS(CUpti_RangeProfiler_Stop_Params, params);
  params.pRangeProfilerObject = ranges.object;
  return cupti().cuptiRangeProfilerStop(&params);
}

const Image& Replay::finish() {
  check(stop(), "cuptiRangeProfilerStop");

  KP_PARAMS(CUpti_RangeProfiler_DecodeData_Params, decode);
  decode.pRangeProfilerObject = ranges.object;
  KP_CUPTI(cuptiRangeProfilerDecodeData, &decode);

  const size_t count = count_ranges(ranges.counter_data) + decode.numOfRangeDropped;
  if (count != 1) {
    ranges.can_be_reused &= !is_reuse_;
    throw Error("CUPTI measured " + std::to_string(count) + " kernels for one launch" +
                (pushed_ ? "" : ", after cuptiRangeProfilerPushRange had failed"));
  }
  ranges.is_ready = true;
  return ranges.counter_data;
}

}  // namespace kernelprof
