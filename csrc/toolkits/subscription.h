#pragma once

#include <cstdint>
#include <vector>

#include "cuda/cupti_api.h"
#include "toolkits/toolkit.h"

namespace kernelprof {

/// Receives what CUPTI reports, on the program's threads and on CUPTI's.
class Listener {
 public:
  virtual void on_callback(CUpti_CallbackDomain domain, CUpti_CallbackId id,
                           const void* data) noexcept = 0;
  virtual void on_buffer(uint8_t* buffer, size_t valid_bytes) noexcept = 0;

 protected:
  ~Listener() = default;
};

/// The process's one CUPTI subscription, with kernels, copies, memsets and API calls traced.
class Subscription {
 public:
  /// Throws, and leaves other users undisturbed, if CUPTI is taken.
  Subscription();
  Subscription(const Subscription&) = delete;
  /// Once this returns, the listener is not called again.
  ~Subscription();

  void start(Listener& listener, const std::vector<CUpti_CallbackId>& driver_calls,
             const TraceOptions& options);
  /// Turns the callback of a driver call on or off. Only one thread at a time may.
  static void watch(CUpti_CallbackId call, bool on);
  /// Turns the records of kernels on or off.
  static void trace_kernels(bool on);
  /// CUPTI withholds a buffer until all its work has finished, so prompt records need buffers that
  /// hold little GPU time. This sizes the next ones by one that has just been read.
  static void pace_buffers(size_t valid_bytes, int64_t gpu_ns);
  /// Whether CUPTI holds any buffer.
  static bool has_buffers();
  /// Turns tracing off and delivers every record, finished or not.
  void drain();
  void unsubscribe();

  /// After a fatal error CUPTI finalises itself: nothing is left to drain or to give back.
  static void forget_cupti();
  static bool cupti_is_gone();
};

/// Takes CUPTI out of the process, until the next subscription. Throws if it is in use.
void detach_cupti();

}  // namespace kernelprof
