#pragma once

#include <cstdint>
#include <vector>

#include "cuda/cupti_api.h"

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

/// The process's one CUPTI subscription, with kernels, copies and memsets traced.
class Subscription {
 public:
  /// Throws, and leaves other users undisturbed, if CUPTI is taken.
  Subscription();
  Subscription(const Subscription&) = delete;
  /// Once this returns, the listener is not called again.
  ~Subscription();

  void start(Listener& listener, const std::vector<CUpti_CallbackId>& driver_calls);
  /// Turns tracing off and delivers every record, finished or not.
  void drain();
  void unsubscribe();

 private:
  CUpti_SubscriberHandle subscriber_ = nullptr;
  std::vector<CUpti_ActivityKind> enabled_;
};

}  // namespace kernelprof
