#pragma once

#include <cuda_occupancy.h>

#include <tuple>

namespace kernelprof {

/// What one block asks of a multiprocessor.
struct BlockResources {
  int threads;
  int registers_per_thread;
  int static_shared_bytes;
  int dynamic_shared_bytes;
  int carveout_percent;  ///< SHAREDMEM_CARVEOUT_DEFAULT if the kernel states none

  bool operator==(const BlockResources& other) const { return fields() == other.fields(); }

 private:
  std::tuple<int, int, int, int, int> fields() const {
    return {threads, registers_per_thread, static_shared_bytes, dynamic_shared_bytes,
            carveout_percent};
  }
};

cudaOccDeviceProp read_occupancy_limits(int device);

/// Arithmetic only, so it serves launches whose function handle we never see, such as a graph's.
/// kAbsent for an architecture newer than the calculator in our CUDA headers.
int active_blocks_per_sm(const cudaOccDeviceProp& limits, const BlockResources& block);

/// Lowers `blocks` per multiprocessor to what the clusters that fit on the device leave of it. A
/// cluster cannot span two groups of multiprocessors, so some may stay short.
int within_clusters(int blocks, int active_clusters, int cluster_size, int multiprocessors);

}  // namespace kernelprof
