#pragma once

#include <atomic>
#include <string>

#include "cuda/cupti_api.h"
#include "sink.h"

namespace kernelprof {

/// Warns of what CUPTI misses or misnames in the code that is loaded during a profile.
class ModuleWatch {
 public:
  explicit ModuleWatch(Sink& sink) : sink_(sink) {}

  void loaded(const CUpti_ModuleResourceData& module);
  void unloaded() { any_unloaded_ = true; }

 private:
  Sink& sink_;
  std::atomic<bool> any_unloaded_{false};
};

/// What is known to keep CUPTI from reading counters there; empty if nothing. It asks the driver.
std::string counter_obstacle(CUcontext context, CUstream stream);

}  // namespace kernelprof
