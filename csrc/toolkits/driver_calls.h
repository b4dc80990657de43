#pragma once

#include <optional>
#include <vector>

#include "cuda/cupti_api.h"
#include "cuda/launch_config.h"

namespace kernelprof {

enum class CallKind : uint8_t {
  kIgnored,
  kKernel,
  kGraph,
  kCopy,
  kAllocation,
  kBeginCapture,
  kEndCapture,
  kWaitForContext,
  kWait,  ///< for a stream or an event
  kDestroyContext,
  kResetContext,
};

/// The driver calls that we watch, indexed by callback id. The runtime API goes through them too.
const std::vector<CallKind>& driver_call_kinds();

/// The functions of the driver or the runtime API, indexed by callback id.
struct ApiFunctions {
  std::vector<uint32_t> names;  ///< in `symbols()`; 0 for no such id
  /// Those that only ask or set something. Frameworks make dozens of such calls per launch.
  std::vector<CUpti_CallbackId> chatter;
  /// All but launches and copies, whose records give GPU work its ids, and the wait that we use.
  std::vector<CUpti_CallbackId> workless;
};
const ApiFunctions& api_functions(CUpti_CallbackDomain domain);

/// The arguments of a kernel launch call; nothing for the obsolete ones, which we only trace. The
/// default stream is named explicitly, so the handle means the same in every entry point.
std::optional<LaunchConfig> launch_arguments(CUpti_CallbackId id, const void* params);

}  // namespace kernelprof
