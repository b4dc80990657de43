// Two fixed loops whose times tell what state a CPU core is in.
#pragma once

#include <cstdint>

namespace kernelprof {

// Stored benchmarks are compared by these, so the loops must never change.
struct YardstickReading {
  // Each instruction waits for the one before, so this follows the clock alone.
  int64_t chain_ns;
  // This fills the core, so it slows when another hardware thread shares that.
  int64_t wide_ns;
};

YardstickReading read_yardstick();

}  // namespace kernelprof
