#pragma once

#include <cstdint>
#include <string>

namespace kernelprof {

struct Caller {
  /// In `symbols()`. The text there is the id of `native_stack()`, then `python_frames()`.
  uint32_t id = 0;
  /// Triton's autotuner is timing a configuration.
  bool tunes = false;
};

/// Who is calling on this thread.
Caller current_caller();

/// An id in `symbols()`, whose text has a line per frame, innermost first: the return address
/// within its file, in decimal, a space and the file, with a star before the executable.
uint32_t native_stack();

/// Appends, each after a line end: the file of the innermost Python frame, then the file, line and
/// function of the innermost that is not a library's. It appends nothing outside Python.
/// Returns whether Triton's autotuner is timing a configuration in the frames between.
bool python_frames(std::string& text);

}  // namespace kernelprof
