#pragma once

#include <cuda.h>

#include <array>
#include <cstdint>

#include "records.h"

namespace kernelprof {

using Dim3 = std::array<uint32_t, 3>;

/// A launch as its caller describes it. Zeros are for what the caller does not know.
struct LaunchConfig {
  CUfunction function = nullptr;  ///< a CUkernel is welcome too
  Dim3 grid{};
  Dim3 block{};
  uint32_t dynamic_shared_bytes = 0;
  CUstream stream = nullptr;
  Dim3 cluster{};  ///< if the launch states one
};

void copy_shape(const LaunchConfig& config, Launch& launch);
/// Fills in the shape of `launch`, and what the driver knows of the function. This also loads a
/// lazily loaded function, which would otherwise happen inside its first timing.
void read_attributes(const LaunchConfig& config, Launch& launch);

}  // namespace kernelprof
