#pragma once

#include <cstdint>

namespace kernelprof {

/// Whether another tool, such as Nsight Systems, takes this process's NVTX calls.
bool nvtx_has_listener();
void nvtx_push(uint32_t label);
void nvtx_pop();
/// For a range that may overlap others of its thread.
uint64_t nvtx_start(uint32_t label);
void nvtx_end(uint64_t range);

}  // namespace kernelprof
