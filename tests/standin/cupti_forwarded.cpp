// The parts of CUPTI that need no GPU go to NVIDIA's library.

#include <cupti_pcsampling.h>
#include <cupti_profiler_host.h>
#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>

#include "cupti_standin.h"

namespace {

void* open_real(const char* file) {
  void* opened = dlopen((std::string(REAL_CUPTI_FOLDER) + file).c_str(), RTLD_NOW | RTLD_DEEPBIND);
  if (!opened) {
    std::fprintf(stderr, "%s\n", dlerror());
    std::abort();
  }
  return opened;
}

}  // namespace

void* standin::real_function(const char* name) {
  if (std::string(name).find("Profiler") != std::string::npos) {
    open_real("/libnvperf_host.so");
    open_real("/libnvperf_target.so");
  }
  static void* const library = open_real("/libcupti.so.13");
  return dlsym(library, name);
}

#define FORWARD(name, parameters, arguments) \
  CUptiResult name parameters {              \
    STANDIN_HOST_CALL();                     \
    static const auto function = REAL(name); \
    return function arguments;               \
  }
#define FORWARD_HOST(name) \
  FORWARD(cuptiProfilerHost##name, (CUpti_Profiler_Host_##name##_Params * params), (params))

extern "C" {

CUptiResult cuptiGetVersion(uint32_t* version) {
  STANDIN_HOST_CALL();
  *version = standin::option("cupti_version");
  return *version ? CUPTI_SUCCESS : REAL(cuptiGetVersion)(version);
}

FORWARD(cuptiGetResultString, (CUptiResult result, const char** text), (result, text))
FORWARD(cuptiGetCallbackName, (CUpti_CallbackDomain domain, uint32_t id, const char** name),
        (domain, id, name))

CUptiResult cuptiActivityGetNextRecord(uint8_t* buffer, size_t size, CUpti_Activity** record) {
  if (!*record) {  // counting every record would be slow
    STANDIN_HOST_CALL();
  }
  static const auto function = REAL(cuptiActivityGetNextRecord);
  return function(buffer, size, record);
}

CUptiResult cuptiGetCubinCrc(CUpti_GetCubinCrcParams* params) {
  STANDIN_HOST_CALL();
  if (standin::in_resource_callback)
    standin::violation("a CRC was asked for in a module's callback");
  return REAL(cuptiGetCubinCrc)(params);
}

FORWARD_HOST(GetSupportedChips)
FORWARD_HOST(Deinitialize)
FORWARD_HOST(GetBaseMetrics)
FORWARD_HOST(GetSubMetrics)
FORWARD_HOST(GetMetricProperties)
FORWARD_HOST(ConfigAddMetrics)
FORWARD_HOST(GetConfigImageSize)
FORWARD_HOST(GetConfigImage)
FORWARD_HOST(GetNumOfPasses)
}
