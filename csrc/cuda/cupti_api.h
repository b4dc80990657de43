#pragma once

#include <cupti.h>
#include <cupti_pcsampling.h>
#include <cupti_profiler_host.h>
#include <cupti_profiler_target.h>
#include <cupti_range_profiler.h>
#include <cupti_sass_metrics.h>
#include <cupti_target.h>

#include <string>

#include "cuda/library.h"

namespace kernelprof {

/// The CUPTI functions that we use; 12.6 has them all.
struct Cupti {
  Library library;
  KP_BIND(cuptiGetVersion);
  KP_BIND(cuptiGetResultString);
  KP_BIND(cuptiGetTimestamp);
  KP_BIND(cuptiGetStreamIdEx);
  KP_BIND(cuptiGetDeviceId);
  KP_BIND(cuptiGetGraphNodeId);
  KP_BIND(cuptiFinalize);

  KP_BIND(cuptiSubscribe);
  KP_BIND(cuptiUnsubscribe);
  KP_BIND(cuptiEnableCallback);
  KP_BIND(cuptiEnableDomain);
  KP_BIND(cuptiGetCallbackName);

  KP_BIND(cuptiActivityRegisterCallbacks);
  KP_BIND(cuptiActivityRegisterTimestampCallback);
  KP_BIND(cuptiActivityEnable);
  KP_BIND(cuptiActivityDisable);
  KP_BIND(cuptiActivityEnableDriverApi);
  KP_BIND(cuptiActivityEnableRuntimeApi);
  KP_BIND(cuptiGetThreadIdType);
  KP_BIND(cuptiSetThreadIdType);
  KP_BIND(cuptiActivityFlushAll);
  KP_BIND(cuptiActivityGetNextRecord);
  KP_BIND(cuptiActivityGetNumDroppedRecords);

  KP_BIND(cuptiProfilerInitialize);
  KP_BIND(cuptiProfilerDeviceSupported);
  KP_BIND(cuptiProfilerGetCounterAvailability);
  KP_BIND(cuptiDeviceGetChipName);

  KP_BIND(cuptiRangeProfilerEnable);
  KP_BIND(cuptiRangeProfilerDisable);
  KP_BIND(cuptiRangeProfilerGetCounterDataSize);
  KP_BIND(cuptiRangeProfilerCounterDataImageInitialize);
  KP_BIND(cuptiRangeProfilerSetConfig);
  KP_BIND(cuptiRangeProfilerStart);
  KP_BIND(cuptiRangeProfilerPushRange);
  KP_BIND(cuptiRangeProfilerPopRange);
  KP_BIND(cuptiRangeProfilerStop);
  KP_BIND(cuptiRangeProfilerDecodeData);
  KP_BIND(cuptiRangeProfilerGetCounterDataInfo);

  KP_BIND(cuptiGetCubinCrc);
  KP_BIND(cuptiPCSamplingEnable);
  KP_BIND(cuptiPCSamplingDisable);
  KP_BIND(cuptiPCSamplingGetNumStallReasons);
  KP_BIND(cuptiPCSamplingGetStallReasons);
  KP_BIND(cuptiPCSamplingSetConfigurationAttribute);
  KP_BIND(cuptiPCSamplingStart);
  KP_BIND(cuptiPCSamplingStop);
  KP_BIND(cuptiPCSamplingGetData);

  KP_BIND(cuptiSassMetricsGetProperties);
  KP_BIND(cuptiSassMetricsSetConfig);
  KP_BIND(cuptiSassMetricsUnsetConfig);
  KP_BIND(cuptiSassMetricsEnable);
  KP_BIND(cuptiSassMetricsDisable);
  KP_BIND(cuptiSassMetricsGetDataProperties);
  KP_BIND(cuptiSassMetricsFlushData);

  KP_BIND(cuptiProfilerHostGetSupportedChips);
  KP_BIND(cuptiProfilerHostInitialize);
  KP_BIND(cuptiProfilerHostDeinitialize);
  KP_BIND(cuptiProfilerHostGetBaseMetrics);
  KP_BIND(cuptiProfilerHostGetSubMetrics);
  KP_BIND(cuptiProfilerHostGetMetricProperties);
  KP_BIND(cuptiProfilerHostConfigAddMetrics);
  KP_BIND(cuptiProfilerHostGetConfigImageSize);
  KP_BIND(cuptiProfilerHostGetConfigImage);
  KP_BIND(cuptiProfilerHostGetNumOfPasses);
  KP_BIND(cuptiProfilerHostEvaluateToGpuValues);
};

/// Opens CUPTI from `path`. Only the first successful call has an effect.
void load_cupti(const std::string& path);
/// Call this before any use of counters or metrics. Tracing does without: they take 200 MB.
void load_counter_libraries();
/// Throws unless `load_cupti` has succeeded.
const Cupti& cupti();
uint32_t cupti_version();

/// Throws an error that says what to do, where the cause is one that users meet.
void check(CUptiResult result, const char* call);
#define KP_CUPTI(name, ...) ::kernelprof::check(::kernelprof::cupti().name(__VA_ARGS__), #name)

/// Declares a zeroed parameter struct with its size filled in.
#define KP_PARAMS(Type, variable) \
  Type variable{};                \
  variable.structSize = Type##_STRUCT_SIZE

/// For a struct that has grown since 12.6, where it ended with `last`. The CUPTI that is loaded may
/// be older than our headers, and refuses a size that it does not know.
#define KP_PARAMS_UP_TO(last, Type, variable) \
  Type variable{};                            \
  variable.structSize = CUPTI_PROFILER_STRUCT_SIZE(Type, last)

}  // namespace kernelprof
