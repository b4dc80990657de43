#pragma once

#include <cstdint>
#include <memory>

#include "clock.h"
#include "sink.h"

namespace kernelprof {

/// While one exists, PyTorch's operators are followed, on all threads. It uses the observers that
/// PyTorch offers to any tool, and so leaves CUPTI and PyTorch's own profilers alone.
class TorchOperators {
 public:
  TorchOperators(std::shared_ptr<Sink> sink, Clock clock);
  TorchOperators(const TorchOperators&) = delete;
  ~TorchOperators();

  /// Starts, if the program has loaded PyTorch by now.
  void look_for_pytorch();

  struct Target;

 private:
  const std::shared_ptr<Target> target_;
  std::atomic<bool> has_looked_enough_{false};
};

/// The id of the innermost operator on this thread, or 0. It will be recorded when it ends, as
/// will those around it.
int64_t claim_operator();

/// Whether PyTorch has run part of a backward pass on this thread.
bool runs_backward_passes();

}  // namespace kernelprof
