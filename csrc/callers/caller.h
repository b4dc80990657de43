#pragma once

#include <cstdint>

namespace kernelprof {

struct Caller {
  /// In `symbols()`. The text there is the id of `native_stack()`, a line end, and the id of
  /// `python_stack()`.
  uint32_t id = 0;
  /// Triton's autotuner is timing a configuration.
  bool tunes = false;
};

/// Who is calling on this thread.
Caller current_caller();

/// An id in `symbols()`, whose text has a line per frame, innermost first: the return address
/// within its file, in decimal, a space and the file, with a star before the executable.
uint32_t native_stack();

struct PythonStack {
  /// In `symbols()`, or 0 outside Python. The text there has four lines: the id of the stack that
  /// called the innermost frame, and that frame's line, file and function.
  uint32_t id = 0;
  /// Triton's autotuner is timing a configuration.
  bool tunes = false;
  /// It has asked PyTorch for a backward pass.
  bool differentiates = false;
};

PythonStack python_stack();

}  // namespace kernelprof
