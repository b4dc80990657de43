#pragma once

#include <mutex>
#include <unordered_map>

#include "callers/caller.h"
#include "callers/torch_operators.h"
#include "cuda/cupti_api.h"
#include "toolkits/correlations.h"
#include "toolkits/toolkit.h"

namespace kernelprof {

/// Records the stack and the operator of each call, and of the call that captured a graph's node.
class OriginRecorder {
 public:
  OriginRecorder(const Owner& owner, Correlations& correlations);

  /// At the entry of a call. Until `leave`, nodes that this thread makes are that call's.
  Caller enter(uint32_t correlation);
  void leave();
  void on_node(CUpti_CallbackId id, const CUpti_GraphData& graph);
  /// A framework loads its kernels before it launches them, so this is when to look for one.
  void on_module() { operators_.look_for_pytorch(); }

 private:
  Sink& sink_;
  Correlations& correlations_;
  TorchOperators operators_;
  std::mutex mutex_;
  /// Of the nodes that exist, by CUPTI's id.
  std::unordered_map<uint64_t, Origin> nodes_;
};

}  // namespace kernelprof
