#include "toolkits/blind_spots.h"

#include <cstring>

#include "cuda/device.h"
#include "cuda/driver.h"
#include "error.h"

namespace kernelprof {
namespace {

// The first versions of CUPTI without each fault, from its release notes.
constexpr uint32_t kCountsInGreenContexts = 130300;
constexpr uint32_t kKeepsNamesFresh = 130401;

bool is_green(CUstream stream) {
  decltype(&cuStreamGetGreenCtx) ask = nullptr;
  try {
    ask = reinterpret_cast<decltype(ask)>(driver().library.find("cuStreamGetGreenCtx"));
  } catch (const Error&) {  // a driver from before there were any
    return false;
  }
  CUgreenCtx green = nullptr;
  return ask(stream, &green) == CUDA_SUCCESS && green;
}

}  // namespace

void ModuleWatch::loaded(const CUpti_ModuleResourceData& module) {
  if (any_unloaded_ && cupti_version() < kKeepsNamesFresh) {
    sink_.warn(
        code::kSuspect,
        "Code was loaded after other code had been unloaded. CUPTI before 13.4 Update 1 may then "
        "give a new kernel the name of an old one.");
  }
  // The functions that device code calls to launch kernels and graphs.
  for (const char* name : {"cudaLaunchDevice", "__cudaCDP2LaunchDevice", "cudaGraphLaunch"}) {
    if (module.pCubin && memmem(module.pCubin, module.cubinSize, name, std::strlen(name))) {
      return sink_.warn(
          code::kMissingWork,
          "Code was loaded that can launch kernels from the GPU. CUPTI does not trace those, so "
          "any that ran are missing.");
    }
  }
}

std::string counter_obstacle(CUcontext context, CUstream stream) {
  const CurrentContext in(context);
  if (device_attribute(current_device(), CU_DEVICE_ATTRIBUTE_MPS_ENABLED)) {
    return "The GPU is shared through MPS, under which CUPTI reads no counters. Run without MPS.";
  }
  if (is_green(stream) && cupti_version() < kCountsInGreenContexts) {
    return "A kernel ran in a green context, where CUPTI reads counters only from 13.3 on.";
  }
  return {};
}

}  // namespace kernelprof
