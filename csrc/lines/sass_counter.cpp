#include "lines/sass_counter.h"

#include <cstdlib>
#include <exception>
#include <set>
#include <string>

#include "error.h"
#include "metrics/range_profiler.h"
#include "names.h"
#include "toolkits/subscription.h"

namespace kernelprof {
namespace {

constexpr const char* kIdealSectors = "smsp__sass_sectors_mem_global_ideal";
constexpr const char* kMetrics[] = {
    "smsp__sass_inst_executed",
    "smsp__sass_thread_inst_executed",
    "smsp__sass_thread_inst_executed_pred_on",
    "smsp__sass_sectors_mem_global",
    kIdealSectors,
    "smsp__sass_l1tex_pipe_lsu_wavefronts_mem_shared",
    "smsp__sass_l1tex_pipe_lsu_wavefronts_mem_shared_ideal",
};

}  // namespace

SassCounter::~SassCounter() {
  try {
    disable();
  } catch (const std::exception&) {  // this was the second try, and the first has been reported
  }
}

void SassCounter::configure() {
  require_support(device_, CUPTI_PROFILER_SASS_METRICS);
  const std::string chip = chip_name(device_);
  std::vector<CUpti_SassMetrics_Config> configs;
  for (const char* name : kMetrics) {
    KP_PARAMS(CUpti_SassMetrics_GetProperties_Params, params);
    params.pChipName = chip.c_str();
    params.pMetricName = name;
    const CUptiResult result = cupti().cuptiSassMetricsGetProperties(&params);
    // The header does not say which of these a chip without the metric gives.
    if (result == CUPTI_ERROR_INVALID_METRIC_NAME || result == CUPTI_ERROR_INVALID_PARAMETER ||
        result == CUPTI_ERROR_NOT_SUPPORTED)
      continue;
    check(result, "cuptiSassMetricsGetProperties");
    configs.push_back({params.metric.metricId, CUPTI_SASS_METRICS_OUTPUT_GRANULARITY_GPU});
    metrics_[params.metric.metricId] = symbols().intern(name);
    counts_traffic_ |= std::string_view(name) == kIdealSectors;
  }
  if (configs.empty()) throw Error("this CUPTI has no SASS metrics for " + chip);
  KP_PARAMS(CUpti_SassMetricsSetConfig_Params, params);
  params.numOfMetricConfig = configs.size();
  params.pConfigs = configs.data();
  params.deviceIndex = device_;
  KP_CUPTI(cuptiSassMetricsSetConfig, &params);
  configured_ = true;
}

void SassCounter::enable() {
  configure();
  KP_PARAMS(CUpti_SassMetricsEnable_Params, params);
  params.ctx = context_;
  params.enableLazyPatching = 1;
  CUptiResult result = cupti().cuptiSassMetricsEnable(&params);
  if (result == CUPTI_ERROR_NOT_COMPATIBLE) {
    Subscription::trace_kernels(false);
    paused_tracing_ = true;
    result = cupti().cuptiSassMetricsEnable(&params);
  }
  check(result, "cuptiSassMetricsEnable");
  enabled_ = true;
}

std::vector<InstructionCount> SassCounter::flush() {
  KP_PARAMS(CUpti_SassMetricsGetDataProperties_Params, size);
  size.ctx = context_;
  KP_CUPTI(cuptiSassMetricsGetDataProperties, &size);
  std::vector<CUpti_SassMetrics_Data> records(size.numOfPatchedInstructionRecords);
  if (records.empty()) return {};
  // The header leaves open whether the instances are those of one metric or of all.
  const size_t room = size.numOfInstances * metrics_.size();
  std::vector<CUpti_SassMetrics_InstanceValue> values(records.size() * room);
  for (size_t i = 0; i < records.size(); ++i) {
    records[i].structSize = sizeof records[i];
    records[i].pInstanceValues = values.data() + i * room;
  }
  KP_PARAMS(CUpti_SassMetricsFlushData_Params, params);
  params.ctx = context_;
  params.numOfPatchedInstructionRecords = records.size();
  params.numOfInstances = size.numOfInstances;
  params.pMetricsData = records.data();
  KP_CUPTI(cuptiSassMetricsFlushData, &params);

  std::vector<InstructionCount> counts;
  std::set<const char*> names;
  for (const CUpti_SassMetrics_Data& record : records) {
    names.insert(record.functionName);
    const uint32_t function = symbols().intern(record.functionName ? record.functionName : "");
    std::map<uint64_t, uint64_t> sums;
    for (size_t i = 0; i < room; ++i)
      sums[record.pInstanceValues[i].metricId] += record.pInstanceValues[i].value;
    for (const auto& [id, name] : metrics_) {
      counts.push_back({sums[id], 0, 0, function, name, record.cubinCrc, record.pcOffset});
    }
  }
  for (const char* name : names) std::free(const_cast<char*>(name));
  return counts;
}

void SassCounter::disable() {
  std::exception_ptr failure;
  const auto undo = [&](bool& is_done, auto&& action) {
    try {
      if (is_done) action();
      is_done = false;
    } catch (const Error&) {
      if (!failure) failure = std::current_exception();
    }
  };
  undo(enabled_, [&] {
    KP_PARAMS(CUpti_SassMetricsDisable_Params, params);
    params.ctx = context_;
    KP_CUPTI(cuptiSassMetricsDisable, &params);
  });
  undo(configured_, [&] {
    KP_PARAMS(CUpti_SassMetricsUnsetConfig_Params, params);
    params.deviceIndex = device_;
    KP_CUPTI(cuptiSassMetricsUnsetConfig, &params);
  });
  undo(paused_tracing_, [] { Subscription::trace_kernels(true); });
  if (failure) std::rethrow_exception(failure);
}

}  // namespace kernelprof
