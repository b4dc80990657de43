#include "cpu/yardstick.h"

#include <chrono>

namespace kernelprof {

YardstickReading read_yardstick() {
  using Clock = std::chrono::steady_clock;
  uint64_t a = 3, b = 5, c = 7, d = 11, e = 13, f = 17, step = 19;
  // The empty statements of assembly keep the compiler from folding or vectorising the loops.
  asm volatile("" : "+r"(step));
  const auto began = Clock::now();
#pragma GCC unroll 8
  for (int turn = 0; turn < 16'000; ++turn) {
    a *= step;
    asm volatile("" : "+r"(a));
  }
  const auto between = Clock::now();
#pragma GCC unroll 8
  for (int turn = 0; turn < 32'000; ++turn) {
    a += step, b ^= step, c += step, d ^= step, e += step, f ^= step;
    asm volatile("" : "+r"(a), "+r"(b), "+r"(c), "+r"(d), "+r"(e), "+r"(f));
  }
  const auto ended = Clock::now();
  return {std::chrono::nanoseconds(between - began).count(),
          std::chrono::nanoseconds(ended - between).count()};
}

}  // namespace kernelprof
