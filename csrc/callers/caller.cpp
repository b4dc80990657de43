#include "callers/caller.h"

#include <atomic>
#include <string>
#include <utility>

#include "callers/torch_operators.h"
#include "names.h"

namespace kernelprof {
namespace {

/// PyTorch's backward threads have no Python frames. They work for the thread that waits for them,
/// whose stack is known if it made the first gradient itself, as it does for a loss.
PythonStack own_or_waiting(PythonStack own) {
  static std::atomic<uint32_t> waiting{0};
  static thread_local bool waited = false;
  if (!own.id) return {runs_backward_passes() ? waiting.load() : 0};
  if (std::exchange(waited, own.differentiates) || waited) waiting = waited ? own.id : 0;
  return own;
}

}  // namespace

Caller current_caller() {
  const PythonStack python = own_or_waiting(python_stack());
  const std::string text = std::to_string(native_stack()) + '\n' + std::to_string(python.id);
  return {symbols().intern(text), python.tunes};
}

}  // namespace kernelprof
