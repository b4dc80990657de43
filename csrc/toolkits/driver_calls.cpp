#include "toolkits/driver_calls.h"

#include <memory>
#include <string_view>

#include "names.h"

namespace kernelprof {
namespace {

/// Well past our headers' last id, as a newer CUPTI has more variants of these calls.
constexpr CUpti_CallbackId kIdLimit = 2048;

constexpr CallKind classify(std::string_view name) {
  const auto starts_with = [name](const char* prefix) { return name.rfind(prefix, 0) == 0; };
  if (starts_with("cuLaunchHostFunc")) return CallKind::kIgnored;
  if (starts_with("cuLaunch")) return CallKind::kKernel;
  if (starts_with("cuGraphLaunch")) return CallKind::kGraph;
  if (starts_with("cuMemcpy") || starts_with("cuMemset")) return CallKind::kCopy;
  if (starts_with("cuStreamBeginCapture") || starts_with("cuStreamBeginRecapture")) {
    return CallKind::kBeginCapture;
  }
  if (starts_with("cuStreamEndCapture")) return CallKind::kEndCapture;
  for (const char* allocator : {"cuMemAlloc", "cuMemHostAlloc", "cuMemCreate", "cuArrayCreate",
                                "cuArray3DCreate", "cuMipmappedArrayCreate"}) {
    if (starts_with(allocator)) return CallKind::kAllocation;
  }
  if (starts_with("cuCtxSynchronize")) return CallKind::kWaitForContext;
  if (starts_with("cuStreamSynchronize") || starts_with("cuEventSynchronize")) {
    return CallKind::kWait;
  }
  if (starts_with("cuCtxDestroy")) return CallKind::kDestroyContext;
  if (starts_with("cuDevicePrimaryCtxReset")) return CallKind::kResetContext;
  return CallKind::kIgnored;
}

bool is_chatter(std::string_view name) {
  if (name.find("MemGetInfo") != name.npos) return false;  // it can take milliseconds
  for (const char* part : {"Get", "Query", "Peek", "Current", "SetDevice", "CallConfiguration",
                           "Occupancy", "IsCapturing", "CaptureMode", "ElapsedTime", "__cudaReg"}) {
    if (name.find(part) != name.npos) return true;
  }
  return false;
}

bool gives_work(std::string_view name) {
  for (const char* part : {"Launch", "Memcpy", "Memset", "cuCtxSynchronize"}) {
    if (name.find(part) != name.npos) return true;
  }
  return false;
}

const ApiFunctions* list_functions(CUpti_CallbackDomain domain) {
  auto functions = std::make_unique<ApiFunctions>();
  functions->names.resize(kIdLimit);
  for (CUpti_CallbackId id = 1; id < kIdLimit; ++id) {
    const char* name = nullptr;
    const CUptiResult result = cupti().cuptiGetCallbackName(domain, id, &name);
    if (result == CUPTI_ERROR_INVALID_PARAMETER) continue;  // no such id
    check(result, "cuptiGetCallbackName");
    if (!name) continue;
    functions->names[id] = symbols().intern(name);
    if (is_chatter(name)) functions->chatter.push_back(id);
    if (!gives_work(name)) functions->workless.push_back(id);
  }
  return functions.release();
}

CUstream explicit_stream(CUstream stream, bool per_thread) {
  return stream ? stream : per_thread ? CU_STREAM_PER_THREAD : CU_STREAM_LEGACY;
}

template <class Arguments>
LaunchConfig config_of(CUfunction function, const Arguments& from, bool per_thread) {
  return {function,
          {from.gridDimX, from.gridDimY, from.gridDimZ},
          {from.blockDimX, from.blockDimY, from.blockDimZ},
          from.sharedMemBytes,
          explicit_stream(from.hStream, per_thread)};
}

template <class Params>
LaunchConfig plain_launch(const void* params, bool per_thread) {
  const auto& arguments = *static_cast<const Params*>(params);
  return config_of(arguments.f, arguments, per_thread);
}

template <class Params>
std::optional<LaunchConfig> extended_launch(const void* params, bool per_thread) {
  const auto& arguments = *static_cast<const Params*>(params);
  if (!arguments.config) return std::nullopt;
  LaunchConfig config = config_of(arguments.f, *arguments.config, per_thread);
  for (unsigned i = 0; arguments.config->attrs && i < arguments.config->numAttrs; ++i) {
    const CUlaunchAttribute& attribute = arguments.config->attrs[i];
    if (attribute.id != CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION) continue;
    const auto& cluster = attribute.value.clusterDim;
    config.cluster = {cluster.x, cluster.y, cluster.z};
  }
  return config;
}

}  // namespace

const ApiFunctions& api_functions(CUpti_CallbackDomain domain) {
  static const auto* of_driver = list_functions(CUPTI_CB_DOMAIN_DRIVER_API);
  static const auto* of_runtime = list_functions(CUPTI_CB_DOMAIN_RUNTIME_API);
  return domain == CUPTI_CB_DOMAIN_DRIVER_API ? *of_driver : *of_runtime;
}

const std::vector<CallKind>& driver_call_kinds() {
  static const auto* kinds = [] {
    auto table = std::make_unique<std::vector<CallKind>>();
    for (const uint32_t name : api_functions(CUPTI_CB_DOMAIN_DRIVER_API).names) {
      table->push_back(classify(symbols().at(name)));
    }
    return table.release();
  }();
  return *kinds;
}

std::optional<LaunchConfig> launch_arguments(CUpti_CallbackId id, const void* params) {
  switch (id) {
    case CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel:
      return plain_launch<cuLaunchKernel_params>(params, false);
    case CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel_ptsz:
      return plain_launch<cuLaunchKernel_ptsz_params>(params, true);
    case CUPTI_DRIVER_TRACE_CBID_cuLaunchCooperativeKernel:
      return plain_launch<cuLaunchCooperativeKernel_params>(params, false);
    case CUPTI_DRIVER_TRACE_CBID_cuLaunchCooperativeKernel_ptsz:
      return plain_launch<cuLaunchCooperativeKernel_ptsz_params>(params, true);
    case CUPTI_DRIVER_TRACE_CBID_cuLaunchKernelEx:
      return extended_launch<cuLaunchKernelEx_params>(params, false);
    case CUPTI_DRIVER_TRACE_CBID_cuLaunchKernelEx_ptsz:
      return extended_launch<cuLaunchKernelEx_ptsz_params>(params, true);
    default:
      return std::nullopt;
  }
}

}  // namespace kernelprof
