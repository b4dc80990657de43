#include "callers/caller.h"

#include "names.h"

namespace kernelprof {

Caller current_caller() {
  std::string text = std::to_string(native_stack());
  const bool tunes = python_frames(text);
  return {symbols().intern(text), tunes};
}

}  // namespace kernelprof
