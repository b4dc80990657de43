#include "cuda/launch_config.h"

#include <algorithm>

#include "cuda/device.h"
#include "cuda/driver.h"
#include "cuda/occupancy.h"
#include "names.h"

namespace kernelprof {
namespace {

/// `blocks` is what would fit on a multiprocessor without clusters.
int blocks_in_clusters(CUfunction function, const LaunchConfig& config, int blocks) {
  Dim3 cluster = config.cluster;
  const bool is_compiled_in = !cluster[0];
  for (int axis = 0; is_compiled_in && axis < 3; ++axis) {
    const int which = CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH + axis;
    int extent = 0;
    KP_CUDA(cuFuncGetAttribute, &extent, static_cast<CUfunction_attribute>(which), function);
    if (!(cluster[axis] = extent)) return blocks;
  }
  CUlaunchAttribute shape{};
  shape.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION;
  shape.value.clusterDim = {cluster[0], cluster[1], cluster[2]};
  const auto& [x, y, z] = config.block;
  const CUlaunchConfig one{cluster[0], cluster[1], cluster[2], x, y, z, config.dynamic_shared_bytes,
                           nullptr,    &shape,     1};
  int clusters = 0;
  KP_CUDA(cuOccupancyMaxActiveClusters, &clusters, function, &one);
  return within_clusters(
      blocks, clusters, static_cast<int>(cluster[0] * cluster[1] * cluster[2]),
      device_attribute(current_device(), CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT));
}

}  // namespace

void copy_shape(const LaunchConfig& config, Launch& launch) {
  std::copy(config.grid.begin(), config.grid.end(), launch.grid);
  std::copy(config.block.begin(), config.block.end(), launch.block);
  if (config.function) {
    launch.dynamic_shared_bytes = static_cast<int32_t>(config.dynamic_shared_bytes);
  }
}

void read_attributes(const LaunchConfig& config, Launch& launch) {
  copy_shape(config, launch);
  if (!config.function) return;

  CUfunction function = config.function;
  int registers = 0;
  // The launch calls take either kind of handle, but this one does not.
  const CUresult result =
      driver().cuFuncGetAttribute(&registers, CU_FUNC_ATTRIBUTE_NUM_REGS, function);
  if (result != CUDA_ERROR_INVALID_HANDLE && result != CUDA_ERROR_INVALID_VALUE) {
    check(result, "cuFuncGetAttribute");
  } else {
    KP_CUDA(cuKernelGetFunction, &function, reinterpret_cast<CUkernel>(config.function));
    KP_CUDA(cuFuncGetAttribute, &registers, CU_FUNC_ATTRIBUTE_NUM_REGS, function);
  }
  const char* symbol = nullptr;
  KP_CUDA(cuFuncGetName, &symbol, function);
  launch.symbol = symbols().intern(symbol);
  int static_shared = 0;
  KP_CUDA(cuFuncGetAttribute, &static_shared, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, function);
  launch.registers_per_thread = static_cast<int16_t>(registers);
  launch.shared_bytes = static_shared + static_cast<int32_t>(config.dynamic_shared_bytes);

  const auto threads = static_cast<int>(config.block[0] * config.block[1] * config.block[2]);
  if (threads == 0) return;
  int blocks = 0;
  KP_CUDA(cuOccupancyMaxActiveBlocksPerMultiprocessor, &blocks, function, threads,
          config.dynamic_shared_bytes);
  launch.active_blocks_per_sm = static_cast<int16_t>(blocks_in_clusters(function, config, blocks));
}

}  // namespace kernelprof
