#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "cuda/cupti_api.h"
#include "records.h"

namespace kernelprof {

/// CUPTI's SASS metrics of one context. While they are enabled, a kernel that is launched is
/// patched to count its own instructions and their traffic.
class SassCounter {
 public:
  SassCounter(CUcontext context, int device) : context_(context), device_(device) {}
  SassCounter(const SassCounter&) = delete;
  ~SassCounter();

  CUcontext context() const { return context_; }
  /// The context must be idle. If CUPTI insists, no kernel is traced until `disable`.
  void enable();
  /// Whether the chip counts sectors as well as their ideal.
  bool counts_traffic() const { return counts_traffic_; }
  /// It may be called once, when the context is idle. `correlation` and `kernel` are not set.
  std::vector<InstructionCount> flush();
  /// Restores the code. It throws the first failure, after trying all its steps.
  void disable();
  /// For when CUPTI has been finalised.
  void forget() { enabled_ = configured_ = paused_tracing_ = false; }

 private:
  void configure();

  const CUcontext context_;
  const int device_;
  /// The name in `symbols()` of each metric, by id.
  std::map<uint64_t, uint32_t> metrics_;
  bool counts_traffic_ = false;
  bool configured_ = false;
  bool paused_tracing_ = false;
  bool enabled_ = false;
};

}  // namespace kernelprof
