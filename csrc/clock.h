#pragma once

#include <chrono>
#include <cstdint>

namespace kernelprof {

/// A monotonic clock that reads Unix time as of its creation, so that all records of a profile
/// share one timeline and a change of the system time cannot stretch a duration.
class Clock {
 public:
  int64_t now() const { return read<std::chrono::steady_clock>() + offset_; }

 private:
  template <class Source>
  static int64_t read() {
    return std::chrono::nanoseconds(Source::now().time_since_epoch()).count();
  }

  int64_t offset_ = read<std::chrono::system_clock>() - read<std::chrono::steady_clock>();
};

}  // namespace kernelprof
