#include "toolkits/subscription.h"

#include <pthread.h>

#include <atomic>
#include <cstdlib>
#include <thread>
#include <utility>

#include "error.h"

namespace kernelprof {
namespace {

constexpr size_t kBufferBytes = 1 << 20;

std::atomic<bool> subscribed{false};
std::atomic<Listener*> current_listener{nullptr};
std::atomic<int> calls_under_way{0};

/// A spare buffer: its pages are mapped already, which a launching thread would otherwise pay for.
std::atomic<uint8_t*> spare_buffer{nullptr};

template <class Action>
void with_listener(Action&& action) {
  ++calls_under_way;
  if (Listener* listener = current_listener) action(*listener);
  --calls_under_way;
}

void CUPTIAPI on_callback(void*, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                          const void* data) {
  with_listener([&](Listener& listener) { listener.on_callback(domain, id, data); });
}

void CUPTIAPI on_buffer_needed(uint8_t** buffer, size_t* size, size_t* max_records) {
  *buffer = spare_buffer.exchange(nullptr);
  if (!*buffer) *buffer = static_cast<uint8_t*>(std::malloc(kBufferBytes));
  *size = *buffer ? kBufferBytes : 0;
  *max_records = 0;
}

void CUPTIAPI on_buffer_filled(CUcontext, uint32_t, uint8_t* buffer, size_t, size_t valid_bytes) {
  with_listener([&](Listener& listener) { listener.on_buffer(buffer, valid_bytes); });
  std::free(spare_buffer.exchange(buffer));
}

}  // namespace

Subscription::Subscription() {
  // In a forked child the listener's locks may be held by threads that no longer exist.
  static const int fork_handler =
      pthread_atfork(nullptr, nullptr, [] { current_listener = nullptr; });
  if (fork_handler != 0) throw Error("cannot register a fork handler");
  if (subscribed.exchange(true)) {
    throw Error(
        "CUPTI is in use by another profile or KernelProfiler of this process, or was when "
        "the process was forked");
  }
  const CUptiResult result = cupti().cuptiSubscribe(&subscriber_, on_callback, nullptr);
  if (result != CUPTI_SUCCESS) subscribed = false;
  check(result, "cuptiSubscribe");
}

Subscription::~Subscription() {
  // Only after an earlier failure, which has been reported, is anything left to undo.
  for (const auto kind : enabled_) static_cast<void>(cupti().cuptiActivityDisable(kind));
  if (subscriber_) static_cast<void>(cupti().cuptiUnsubscribe(subscriber_));
  current_listener = nullptr;
  while (calls_under_way > 0) std::this_thread::yield();
  subscribed = false;
}

void Subscription::start(Listener& listener, const std::vector<CUpti_CallbackId>& driver_calls) {
  current_listener = &listener;
  KP_CUPTI(cuptiEnableDomain, 1, subscriber_, CUPTI_CB_DOMAIN_STATE);
  KP_CUPTI(cuptiEnableCallback, 1, subscriber_, CUPTI_CB_DOMAIN_RESOURCE,
           CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING);
  for (const CUpti_CallbackId id : driver_calls) {
    KP_CUPTI(cuptiEnableCallback, 1, subscriber_, CUPTI_CB_DOMAIN_DRIVER_API, id);
  }
  KP_CUPTI(cuptiActivityRegisterCallbacks, on_buffer_needed, on_buffer_filled);
  for (const auto kind : {CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, CUPTI_ACTIVITY_KIND_MEMCPY,
                          CUPTI_ACTIVITY_KIND_MEMCPY2, CUPTI_ACTIVITY_KIND_MEMSET}) {
    KP_CUPTI(cuptiActivityEnable, kind);
    enabled_.push_back(kind);
  }
}

void Subscription::drain() {
  for (; !enabled_.empty(); enabled_.pop_back()) KP_CUPTI(cuptiActivityDisable, enabled_.back());
  KP_CUPTI(cuptiActivityFlushAll, CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
}

void Subscription::unsubscribe() {
  KP_CUPTI(cuptiUnsubscribe, subscriber_);
  subscriber_ = nullptr;
}

}  // namespace kernelprof
