// The stand-in CUPTI: PC sampling and SASS metrics, over the real code of the kernel's cubin.
//
// Every warp runs each instruction up to the first unconditional EXIT once. An instruction gets 10
// samples of issuing, and 1,000 more if it is the first to wait for a global load. A global access
// takes 4 sectors ideally, and 32 in a kernel with "strided" in its name.

#include <cupti_pcsampling.h>
#include <cupti_sass_metrics.h>
#include <elf.h>

#include <algorithm>
#include <cstring>
#include <deque>
#include <iterator>
#include <set>
#include <utility>

#include "cupti_standin.h"

using namespace standin;

namespace {

const std::string kStalled = "smsp__pcsamp_warps_issue_stalled_";
/// Their indices are not their places.
constexpr uint32_t kFirstReason = 7;
const std::string kReasons[] = {"smsp__pcsamp_sample_count", kStalled + "selected",
                                kStalled + "selected_not_issued", kStalled + "long_scoreboard",
                                kStalled + "long_scoreboard_not_issued"};
constexpr uint64_t kFirstMetric = 1000;
const std::string kMetrics[] = {"inst_executed", "thread_inst_executed",
                                "thread_inst_executed_pred_on", "sectors_mem_global",
                                "sectors_mem_global_ideal"};
/// Far fewer than fit, so that a caller must ask again.
constexpr size_t kRecordsPerFetch = 5;

struct Instruction {
  CUfunction function;
  uint64_t crc;
  uint32_t offset, correlation;
  uint64_t warps;
  bool is_global, waits_for_load;
};

struct Lines {
  std::mutex mutex;
  CUcontext sampled = nullptr, patched = nullptr;
  CUpti_PCSamplingData* configured = nullptr;
  bool has_control = false, started = false, overflowed = false;
  bool was_disabled = false, is_spoilt = false;
  uint32_t period = 0;
  std::deque<Instruction> samples, counts;
  std::vector<uint64_t> metrics;
  bool will_count = false;
};
Lines& state = *new Lines;

std::string_view code_of(CUfunction function) {
  const char* image = function->image.data();
  if (function->image.empty()) return {};
  const auto& elf = *reinterpret_cast<const Elf64_Ehdr*>(image);
  const auto* sections = reinterpret_cast<const Elf64_Shdr*>(image + elf.e_shoff);
  for (const Elf64_Shdr* it = sections; it != sections + elf.e_shnum; ++it) {
    if (image + sections[elf.e_shstrndx].sh_offset + it->sh_name == ".text." + function->name) {
      return {image + it->sh_offset, it->sh_size};
    }
  }
  return {};
}

void run(const Work& work, std::deque<Instruction>& seen) {
  const std::string_view image = work.function->image, code = code_of(work.function);
  if (code.empty()) return;
  CUpti_GetCubinCrcParams crc{CUpti_GetCubinCrcParamsSize, image.size(), image.data(), 0};
  REAL(cuptiGetCubinCrc)(&crc);
  uint64_t loading = 0;
  for (uint32_t offset = 0; offset < code.size(); offset += 16) {
    uint64_t words[2];
    std::memcpy(words, &code[offset], sizeof words);
    const uint64_t opcode = words[0] & 0x1ff, awaited = words[1] >> 52 & 63;
    seen.push_back({work.function, crc.cubinCrc, offset, work.correlation,
                    (work.threads() + 31) / 32, opcode == 0x181 || opcode == 0x186,
                    (loading & awaited) != 0});
    loading &= ~awaited;
    if (opcode == 0x181) loading |= 1 << (words[1] >> 46 & 7);
    if ((words[0] & 0xffff) == 0x794d) return;
  }
}

void hand_over(CUpti_PCSamplingData& data, size_t most) {
  data.totalNumPcs = data.totalSamples = 0;
  for (; data.totalNumPcs < std::min(most, size_t{data.collectNumPcs}) && !state.samples.empty();
       state.samples.pop_front()) {
    const Instruction& it = state.samples.front();
    CUpti_PCSamplingPCData& record = data.pPcData[data.totalNumPcs++];
    if (record.stallReasonCount) violation("a record of samples was not reset");
    record.cubinCrc = it.crc;
    record.pcOffset = it.offset;
    record.functionName = it.function->name.data();  // shared, so that freeing it crashes
    record.correlationId = it.correlation;
    const uint32_t waits = it.waits_for_load ? 1000 : 0,
                   counts[] = {10 + waits, 10, 0, waits, waits / 2};
    for (uint32_t i = 0; i < std::size(counts); ++i) {
      if (counts[i]) record.stallReason[record.stallReasonCount++] = {kFirstReason + i, counts[i]};
    }
    data.totalSamples += counts[0];
  }
  data.remainingNumPcs = state.samples.size();
}

bool is_busy(CUcontext context) {
  std::lock_guard lock(machine);
  return std::any_of(context->streams.begin(), context->streams.end(),
                     [](CUstream stream) { return stream->busy_until > now(); });
}

CUptiResult refuse(const std::string& what) {
  violation(what);
  return CUPTI_ERROR_INVALID_OPERATION;
}

template <class Field>
auto read(Field Lines::* field) {
  std::lock_guard lock(state.mutex);
  return state.*field;
}

}  // namespace

bool standin::is_sampling_enabled() { return read(&Lines::sampled); }
bool standin::is_sampling() { return read(&Lines::started); }
bool standin::is_patching() { return read(&Lines::patched); }

void standin::note_module_load() {
  std::lock_guard lock(state.mutex);
  state.is_spoilt |= state.was_disabled && !state.sampled && option("loading_spoils_sampling");
}

void standin::finalize_lines() {
  std::lock_guard lock(state.mutex);
  tally("samplers", -!!std::exchange(state.sampled, nullptr));
  tally("patchers", -!std::exchange(state.metrics, {}).empty());
  state.patched = nullptr;
  state.started = state.was_disabled = state.is_spoilt = false;
}

void standin::measure_lines(const Work& work) {
  std::lock_guard lock(state.mutex);
  if (work.stream->context == state.sampled && (state.started || !state.has_control)) {
    state.overflowed |= state.period < option("least_period");
    if (!state.overflowed) run(work, state.samples);
  }
  if (work.stream->context != state.patched) return;
  tally("patched launches", 1);
  if (std::exchange(state.will_count, false)) run(work, state.counts);
}

#define STANDIN_SAMPLING_CALL(Name)                                        \
  STANDIN_CUPTI_CALL();                                                    \
  if (params->size != CUpti_PCSampling##Name##ParamsSize || params->pPriv) \
    return refuse(std::string(__func__) + " with a wrong size or pPriv");  \
  const bool has_ranges [[maybe_unused]] = holds_counters();               \
  std::unique_lock lock(state.mutex)

#define STANDIN_ENABLED_CALL(Name)  \
  STANDIN_SAMPLING_CALL(Name);      \
  if (params->ctx != state.sampled) \
  return refuse(std::string(__func__) + " without sampling enabled")

#define STANDIN_SASS_CALL(Type)                                           \
  STANDIN_CUPTI_CALL();                                                   \
  if (params->structSize != Type##_STRUCT_SIZE || params->pPriv)          \
    return refuse(std::string(__func__) + " with a wrong size or pPriv"); \
  if (!is_profiler_initialized()) std::abort();                           \
  const bool has_ranges [[maybe_unused]] = holds_counters();              \
  std::unique_lock lock(state.mutex)

extern "C" {

CUptiResult cuptiPCSamplingEnable(CUpti_PCSamplingEnableParams* params) {
  STANDIN_SAMPLING_CALL(Enable);
  if (state.sampled || state.patched || has_ranges) return refuse("sampling beside another tool");
  if (state.is_spoilt && option("loading_spoils_sampling")) return CUPTI_ERROR_INVALID_OPERATION;
  state.sampled = params->ctx;
  state.configured = nullptr;
  state.has_control = state.overflowed = state.is_spoilt = false;
  state.period = 5;
  tally("samplers", 1);
  lock.unlock();
  if (option("sampling_stops_tracing")) stop_tracing_kernels();
  return CUPTI_SUCCESS;
}

CUptiResult cuptiPCSamplingDisable(CUpti_PCSamplingDisableParams* params) {
  STANDIN_ENABLED_CALL(Disable);
  if (!state.sampled->id) violation("PC sampling outlived its context");
  if (state.configured) hand_over(*state.configured, state.samples.size());
  state.samples.clear();
  state.sampled = nullptr;
  state.started = false;
  state.was_disabled = true;
  tally("samplers", -1);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiPCSamplingGetNumStallReasons(CUpti_PCSamplingGetNumStallReasonsParams* params) {
  STANDIN_ENABLED_CALL(GetNumStallReasons);
  *params->numStallReasons = option("no_stall_reasons") ? 0 : std::size(kReasons);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiPCSamplingGetStallReasons(CUpti_PCSamplingGetStallReasonsParams* params) {
  STANDIN_ENABLED_CALL(GetStallReasons);
  for (size_t i = 0; i < params->numStallReasons; ++i) {
    params->stallReasonIndex[i] = kFirstReason + i;
    std::strncpy(params->stallReasons[i], kReasons[i].c_str(), CUPTI_STALL_REASON_STRING_SIZE);
  }
  return CUPTI_SUCCESS;
}

CUptiResult cuptiPCSamplingSetConfigurationAttribute(
    CUpti_PCSamplingConfigurationInfoParams* params) {
  STANDIN_ENABLED_CALL(ConfigurationInfo);
  for (size_t i = 0; i < params->numAttributes; ++i) {
    auto& [type, status, data] = params->pPCSamplingConfigurationInfo[i];
    status = type == option("refused_attribute") ? CUPTI_ERROR_NOT_SUPPORTED : CUPTI_SUCCESS;
    if (type == CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_SAMPLING_PERIOD) {
      state.period = data.samplingPeriodData.samplingPeriod;
      if (state.period < 5 || state.period > 31) status = CUPTI_ERROR_INVALID_PARAMETER;
      if (option("blackwell")) violation("a period was set on Blackwell");
    } else if (type == CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_ENABLE_START_STOP_CONTROL) {
      state.has_control = data.enableStartStopControlData.enableStartStopControl;
    } else if (type == CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_SAMPLING_DATA_BUFFER) {
      state.configured =
          static_cast<CUpti_PCSamplingData*>(data.samplingDataBufferData.samplingDataBuffer);
    }
  }
  return CUPTI_SUCCESS;
}

CUptiResult cuptiPCSamplingStart(CUpti_PCSamplingStartParams* params) {
  STANDIN_ENABLED_CALL(Start);
  if (!state.has_control || !state.configured || state.started)
    return refuse("sampling cannot start");
  if (is_busy(params->ctx)) violation("sampling began during other work");
  state.started = true;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiPCSamplingStop(CUpti_PCSamplingStopParams* params) {
  STANDIN_ENABLED_CALL(Stop);
  if (!std::exchange(state.started, false)) return refuse("sampling was stopped twice");
  if (is_busy(params->ctx)) state.samples.clear();
  return CUPTI_SUCCESS;
}

CUptiResult cuptiPCSamplingGetData(CUpti_PCSamplingGetDataParams* params) {
  STANDIN_ENABLED_CALL(GetData);
  auto& data = *static_cast<CUpti_PCSamplingData*>(params->pcSamplingData);
  if (&data == state.configured) return refuse("samples were fetched into the configured buffer");
  if (state.started) state.samples.clear();
  data.hardwareBufferFull = state.overflowed;
  data.droppedSamples = option("dropped_samples");
  hand_over(data, option("samples_come_late") ? 0 : kRecordsPerFetch);
  return state.overflowed ? CUPTI_ERROR_OUT_OF_MEMORY : CUPTI_SUCCESS;
}

CUptiResult cuptiSassMetricsGetProperties(CUpti_SassMetrics_GetProperties_Params* params) {
  STANDIN_SASS_CALL(CUpti_SassMetrics_GetProperties_Params);
  for (size_t i = 0; i < std::size(kMetrics) - option("no_ideal_sectors"); ++i) {
    params->metric.metricId = kFirstMetric + i;
    if ("smsp__sass_" + kMetrics[i] == params->pMetricName) return CUPTI_SUCCESS;
  }
  return CUPTI_ERROR_INVALID_METRIC_NAME;
}

CUptiResult cuptiSassMetricsSetConfig(CUpti_SassMetricsSetConfig_Params* params) {
  STANDIN_SASS_CALL(CUpti_SassMetricsSetConfig_Params);
  if (!state.metrics.empty()) return refuse("SASS metrics were configured twice");
  for (size_t i = 0; i < params->numOfMetricConfig; ++i)
    state.metrics.push_back(params->pConfigs[i].metricId);
  tally("patchers", 1);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiSassMetricsUnsetConfig(CUpti_SassMetricsUnsetConfig_Params* params) {
  STANDIN_SASS_CALL(CUpti_SassMetricsUnsetConfig_Params);
  if (state.patched) return CUPTI_ERROR_INVALID_OPERATION;
  if (std::exchange(state.metrics, {}).empty()) return refuse("SASS metrics were not configured");
  tally("patchers", -1);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiSassMetricsEnable(CUpti_SassMetricsEnable_Params* params) {
  const bool is_traced = traces_kernels();
  STANDIN_SASS_CALL(CUpti_SassMetricsEnable_Params);
  if (state.sampled || state.patched || has_ranges) return refuse("patching beside another tool");
  if (state.metrics.empty()) return refuse("SASS metrics were not configured");
  if (is_traced && option("patching_excludes_tracing")) return CUPTI_ERROR_NOT_COMPATIBLE;
  state.patched = params->ctx;
  state.will_count =
      !in_entry_callback && !is_busy(params->ctx) && !option("patching_counts_nothing");
  return CUPTI_SUCCESS;
}

CUptiResult cuptiSassMetricsDisable(CUpti_SassMetricsDisable_Params* params) {
  STANDIN_SASS_CALL(CUpti_SassMetricsDisable_Params);
  if (params->ctx != state.patched) return refuse("SASS metrics were not enabled");
  if (!state.patched->id) violation("SASS metrics outlived their context");
  state.patched = nullptr;
  state.counts.clear();
  return CUPTI_SUCCESS;
}

CUptiResult cuptiSassMetricsGetDataProperties(CUpti_SassMetricsGetDataProperties_Params* params) {
  STANDIN_SASS_CALL(CUpti_SassMetricsGetDataProperties_Params);
  if (params->ctx != state.patched) return refuse("SASS metrics were not enabled");
  if (is_busy(params->ctx)) violation("SASS metrics were read during work");
  params->numOfPatchedInstructionRecords = state.counts.size();
  params->numOfInstances = option("instances_of_one_metric") ? 1 : state.metrics.size();
  return CUPTI_SUCCESS;
}

CUptiResult cuptiSassMetricsFlushData(CUpti_SassMetricsFlushData_Params* params) {
  STANDIN_SASS_CALL(CUpti_SassMetricsFlushData_Params);
  if (params->numOfPatchedInstructionRecords != state.counts.size())
    return refuse("a wrong count of records");
  CUpti_SassMetrics_Data* record = params->pMetricsData;
  for (const Instruction& it : std::exchange(state.counts, {})) {
    const uint64_t ideal = it.is_global ? 4 * it.warps : 0;
    const bool is_strided = it.function->name.find("strided") != std::string::npos;
    const uint64_t values[] = {it.warps, 32 * it.warps, 32 * it.warps, ideal * (is_strided ? 8 : 1),
                               ideal};
    record->cubinCrc = static_cast<uint32_t>(it.crc >> (option("other_crc_when_patched") ? 7 : 0));
    record->functionName = strdup(it.function->name.c_str());
    record->pcOffset = it.offset;
    for (size_t i = 0; i < state.metrics.size(); ++i) {
      record->pInstanceValues[i] = {state.metrics[i], values[state.metrics[i] - kFirstMetric]};
    }
    ++record;
  }
  return CUPTI_SUCCESS;
}
}
