#include "cuda/occupancy.h"

#include <algorithm>

#include "cuda/device.h"
#include "records.h"

namespace kernelprof {

cudaOccDeviceProp read_occupancy_limits(int device) {
  const auto read = [device](CUdevice_attribute which) { return device_attribute(device, which); };
  cudaOccDeviceProp limits;
  limits.computeMajor = read(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
  limits.computeMinor = read(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  limits.numSms = read(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
  limits.warpSize = read(CU_DEVICE_ATTRIBUTE_WARP_SIZE);
  limits.maxThreadsPerBlock = read(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK);
  limits.maxThreadsPerMultiprocessor = read(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR);
  limits.regsPerBlock = read(CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK);
  limits.regsPerMultiprocessor = read(CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR);
  limits.sharedMemPerBlock = read(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK);
  limits.sharedMemPerBlockOptin = read(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
  limits.reservedSharedMemPerBlock = read(CU_DEVICE_ATTRIBUTE_RESERVED_SHARED_MEMORY_PER_BLOCK);
  limits.sharedMemPerMultiprocessor =
      read(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR);
  return limits;
}

int active_blocks_per_sm(const cudaOccDeviceProp& limits, const BlockResources& block) {
  // The launch ran, so the kernel's own limits on threads and shared memory allowed it.
  cudaOccFuncAttributes function;
  function.maxThreadsPerBlock = limits.maxThreadsPerBlock;
  function.numRegs = block.registers_per_thread;
  function.sharedSizeBytes = block.static_shared_bytes;
  function.shmemLimitConfig = FUNC_SHMEM_LIMIT_OPTIN;
  function.maxDynamicSharedSizeBytes = block.dynamic_shared_bytes;
  function.numBlockBarriers = 1;

  cudaOccDeviceState state;
  state.carveoutConfig = block.carveout_percent;

  cudaOccResult result{};
  const cudaOccError status = cudaOccMaxActiveBlocksPerMultiprocessor(
      &result, &limits, &function, &state, block.threads, block.dynamic_shared_bytes);
  return status == CUDA_OCC_SUCCESS ? result.activeBlocksPerMultiprocessor : kAbsent;
}

int within_clusters(int blocks, int active_clusters, int cluster_size, int multiprocessors) {
  if (active_clusters <= 0 || cluster_size <= 0 || multiprocessors <= 0) return blocks;
  return std::min(blocks, (active_clusters * cluster_size + multiprocessors - 1) / multiprocessors);
}

}  // namespace kernelprof
