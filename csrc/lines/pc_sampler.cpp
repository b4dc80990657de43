#include "lines/pc_sampler.h"

#include <algorithm>
#include <array>
#include <atomic>

#include "error.h"
#include "names.h"

namespace kernelprof {
namespace {

constexpr size_t kRecords = 2048;
/// Chips have about 40.
constexpr size_t kMostReasons = 128;
/// CUPTI's own 1 MB holds only some 5,500 addresses.
constexpr size_t kScratchBytes = 16 << 20;
/// No kernel has instructions for so many, so CUPTI is giving the same ones again.
constexpr int kMostFetches = 1024;

std::atomic<bool> was_ever_disabled{false};

/// For the calls that take nothing but a context.
template <class Params>
Params for_context(CUcontext context) {
  return {CUPTI_PCSAMPLING_STRUCT_SIZE(Params, ctx), nullptr, context};
}

}  // namespace

PcSampler::Buffer::Buffer() : records(kRecords), reasons(kRecords * kMostReasons) { clear(); }

void PcSampler::Buffer::clear() {
  data = {};
  data.size = sizeof data;
  data.collectNumPcs = records.size();
  data.pPcData = records.data();
  for (size_t i = 0; i < records.size(); ++i) {
    records[i] = {};
    records[i].size = sizeof records[i];
    records[i].stallReason = &reasons[i * kMostReasons];
  }
}

void PcSampler::enable(std::optional<uint32_t> period) {
  auto enable = for_context<CUpti_PCSamplingEnableParams>(context_);
  const CUptiResult result = cupti().cuptiPCSamplingEnable(&enable);
  if (result == CUPTI_ERROR_INVALID_OPERATION && was_ever_disabled) {
    throw Error(
        "from 13.2 on, CUPTI cannot sample again once code has been loaded after it last did. "
        "Run every kernel once beforehand, call kernelprof.detach() between profiles, or use the "
        "CUPTI of kernelprof's cu13 extra");
  }
  check(result, "cuptiPCSamplingEnable");
  enabled_ = true;
  configure(period);
}

PcSampler::~PcSampler() {
  auto params = for_context<CUpti_PCSamplingDisableParams>(context_);
  if (!enabled_ || cupti().cuptiPCSamplingDisable(&params) == CUPTI_SUCCESS) return;
  static_cast<void>(configured_.release());  // CUPTI may still write to it
}

std::vector<uint32_t> PcSampler::read_reasons() {
  size_t count = 0;
  CUpti_PCSamplingGetNumStallReasonsParams how_many{CUpti_PCSamplingGetNumStallReasonsParamsSize,
                                                    nullptr, context_, &count};
  KP_CUPTI(cuptiPCSamplingGetNumStallReasons, &how_many);
  if (count == 0 || count > kMostReasons) {
    throw Error("CUPTI lists " + std::to_string(count) +
                " stall reasons. Install the CUPTI of the driver's CUDA version, with its "
                "libnvperf files");
  }
  std::vector<uint32_t> indices(count);
  std::vector<std::array<char, CUPTI_STALL_REASON_STRING_SIZE + 1>> texts(count);
  std::vector<char*> names;
  for (auto& text : texts) names.push_back(text.data());
  CUpti_PCSamplingGetStallReasonsParams which{CUpti_PCSamplingGetStallReasonsParamsSize,
                                              nullptr,
                                              context_,
                                              count,
                                              indices.data(),
                                              names.data()};
  KP_CUPTI(cuptiPCSamplingGetStallReasons, &which);
  for (size_t i = 0; i < count; ++i) reasons_[indices[i]] = symbols().intern(names[i]);
  return indices;
}

void PcSampler::configure(std::optional<uint32_t> period) {
  std::vector<uint32_t> reasons = read_reasons();
  std::vector<CUpti_PCSamplingConfigurationInfo> attributes;
  const auto set = [&](CUpti_PCSamplingConfigurationAttributeType type) -> auto& {
    attributes.push_back({type, CUPTI_SUCCESS, {}});
    return attributes.back().attributeData;
  };
  set(CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_STALL_REASON).stallReasonData = {reasons.size(),
                                                                                 reasons.data()};
  // This is the mode in which other tools are known to trace kernels alongside.
  set(CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_COLLECTION_MODE).collectionModeData = {
      CUPTI_PC_SAMPLING_COLLECTION_MODE_KERNEL_SERIALIZED};
  set(CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_ENABLE_START_STOP_CONTROL)
      .enableStartStopControlData = {1};
  set(CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_SCRATCH_BUFFER_SIZE).scratchBufferSizeData = {
      kScratchBytes};
  set(CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_SAMPLING_DATA_BUFFER).samplingDataBufferData = {
      &configured_->data};
  if (period)
    set(CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_SAMPLING_PERIOD).samplingPeriodData = {*period};
  CUpti_PCSamplingConfigurationInfoParams params{CUpti_PCSamplingConfigurationInfoParamsSize,
                                                 nullptr, context_, attributes.size(),
                                                 attributes.data()};
  KP_CUPTI(cuptiPCSamplingSetConfigurationAttribute, &params);
  for (const auto& attribute : attributes) {
    check(attribute.attributeStatus, "cuptiPCSamplingSetConfigurationAttribute");
  }
}

void PcSampler::start() {
  auto params = for_context<CUpti_PCSamplingStartParams>(context_);
  KP_CUPTI(cuptiPCSamplingStart, &params);
}

Samples PcSampler::stop() {
  auto stop = for_context<CUpti_PCSamplingStopParams>(context_);
  KP_CUPTI(cuptiPCSamplingStop, &stop);
  Samples samples;
  for (int fetches = 0; fetches < kMostFetches; ++fetches) {
    fetched_.clear();
    CUpti_PCSamplingGetDataParams params{CUpti_PCSamplingGetDataParamsSize, nullptr, context_,
                                         &fetched_.data};
    const CUptiResult result = cupti().cuptiPCSamplingGetData(&params);
    samples.overflowed = result == CUPTI_ERROR_OUT_OF_MEMORY || fetched_.data.hardwareBufferFull;
    if (samples.overflowed) return samples;
    check(result, "cuptiPCSamplingGetData");
    take(fetched_, samples);
    if (fetched_.data.totalNumPcs == 0) return samples;
  }
  throw Error("cuptiPCSamplingGetData never ran out of samples");
}

Samples PcSampler::disable() {
  Samples samples;
  auto params = for_context<CUpti_PCSamplingDisableParams>(context_);
  KP_CUPTI(cuptiPCSamplingDisable, &params);
  enabled_ = false;
  was_ever_disabled = true;
  take(*configured_, samples);
  return samples;
}

void PcSampler::take(const Buffer& buffer, Samples& samples) const {
  samples.dropped += buffer.data.droppedSamples;
  for (size_t i = 0; i < std::min(kRecords, size_t{buffer.data.totalNumPcs}); ++i) {
    const CUpti_PCSamplingPCData& record = buffer.records[i];
    // Records may share a name, which therefore is never freed.
    const uint32_t function = symbols().intern(record.functionName ? record.functionName : "");
    for (size_t j = 0; j < std::min(kMostReasons, size_t{record.stallReasonCount}); ++j) {
      const CUpti_PCSamplingStallReason stall = record.stallReason[j];
      const auto reason = reasons_.find(uint32_t{stall.pcSamplingStallReasonIndex});
      if (reason == reasons_.end() || stall.samples == 0) continue;
      samples.counts.push_back({stall.samples, record.correlationId, 0, function, reason->second,
                                static_cast<uint32_t>(record.cubinCrc),
                                static_cast<uint32_t>(record.pcOffset)});
    }
  }
}

}  // namespace kernelprof
