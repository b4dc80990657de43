#include "nvtx_regions.h"

#include <nvtx3/nvToolsExt.h>

#include <cstdlib>
#include <cstring>

#include "names.h"

namespace kernelprof {

bool nvtx_has_listener() {
  static const bool listens = [] {
    const char* tool = std::getenv("NVTX_INJECTION64_PATH");
    return tool && !std::strstr(tool, "libkernelprof.so");  // we have our regions already
  }();
  return listens;
}

void nvtx_push(uint32_t label) { nvtxRangePushA(labels().at(label).c_str()); }

void nvtx_pop() { nvtxRangePop(); }

uint64_t nvtx_start(uint32_t label) { return nvtxRangeStartA(labels().at(label).c_str()); }

void nvtx_end(uint64_t range) { nvtxRangeEnd(range); }

}  // namespace kernelprof
