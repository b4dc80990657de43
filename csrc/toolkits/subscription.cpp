#include "toolkits/subscription.h"

#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <optional>
#include <set>
#include <thread>
#include <utility>

#include "background_thread.h"
#include "cuda/driver.h"
#include "error.h"
#include "metrics/range_profiler.h"
#include "toolkits/activity_buffers.h"
#include "toolkits/cupti_clock.h"
#include "toolkits/driver_calls.h"

namespace kernelprof {
namespace {

constexpr size_t kBufferBytes = 1 << 20;
constexpr size_t kLeastOfferedBytes = 4 << 10;
constexpr double kGpuNsPerBuffer = 200e6;

/// How much of a buffer CUPTI may fill.
std::atomic<size_t> offered_bytes{kBufferBytes};

/// What we have of CUPTI. Whatever one subscription fails to give back, the next takes over.
struct Holdings {
  CUpti_SubscriberHandle subscriber = nullptr;
  std::set<CUpti_ActivityKind> kinds;
  std::optional<CUpti_ActivityThreadIdType> thread_ids_before;
};
Holdings& held = *new Holdings;  // by the one Subscription

std::atomic<bool> subscribed{false};
std::atomic<bool> finalized{false};
std::atomic<pid_t> attached_in{0};
std::atomic<Listener*> current_listener{nullptr};
std::atomic<int> calls_under_way{0};

ActivityBuffers& buffers = *new ActivityBuffers;

template <class Action>
void with_listener(Action&& action) {
  if (!current_listener) return;  // or busy threads could keep the count from ever reaching 0
  ++calls_under_way;
  if (Listener* listener = current_listener) action(*listener);
  --calls_under_way;
}

void stop_listening() {
  current_listener = nullptr;
  while (calls_under_way > 0) std::this_thread::yield();
}

void CUPTIAPI on_callback(void*, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                          const void* data) {
  with_listener([&](Listener& listener) { listener.on_callback(domain, id, data); });
}

void CUPTIAPI on_buffer_needed(uint8_t** buffer, size_t* size, size_t* max_records) {
  const size_t offered = offered_bytes;
  *buffer = buffers.lend(offered);
  *size = *buffer ? offered : 0;
  *max_records = 0;
}

void CUPTIAPI on_buffer_filled(CUcontext, uint32_t, uint8_t* buffer, size_t, size_t valid_bytes) {
  const BlockedSignals while_allocating;
  with_listener([&](Listener& listener) { listener.on_buffer(buffer, valid_bytes); });
  buffers.take_back(buffer);
}

/// Clears out what CUPTI still has from before: the record of a call that was under way when our
/// last subscription ended, or another tool's records, which go to that tool's callback.
void flush_old_records() {
  const CUptiResult result = cupti().cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
  // The first says that nobody has traced yet.
  if (result != CUPTI_ERROR_INVALID_OPERATION && Subscription::has_buffers()) {
    check(result, "cuptiActivityFlushAll");
  }
  if (held.kinds.empty()) buffers.write_off();  // those that are not back went to another tool
}

/// Tries every kind, and returns the last failure.
CUptiResult disable_tracing() {
  CUptiResult failure = CUPTI_SUCCESS;
  for (auto kind = held.kinds.begin(); kind != held.kinds.end();) {
    const CUptiResult result = cupti().cuptiActivityDisable(*kind);
    if (result != CUPTI_SUCCESS) failure = result;
    kind = result == CUPTI_SUCCESS ? held.kinds.erase(kind) : std::next(kind);
  }
  return failure;
}

CUptiResult restore_thread_ids() {
  if (!held.thread_ids_before || !held.kinds.empty()) return CUPTI_SUCCESS;
  const CUptiResult result = cupti().cuptiSetThreadIdType(*held.thread_ids_before);
  if (result == CUPTI_SUCCESS) held.thread_ids_before.reset();
  return result;
}

CUptiResult give_up_subscriber() {
  if (!held.subscriber) return CUPTI_SUCCESS;
  const CUptiResult result = cupti().cuptiUnsubscribe(held.subscriber);
  if (result == CUPTI_SUCCESS) held.subscriber = nullptr;
  return result;
}

/// Finalises CUPTI as its constructor's thread leaves a driver call, the one place where NVIDIA
/// says that this is safe while other threads use CUDA.
struct Finalizer final : Listener {
  const std::thread::id thread = std::this_thread::get_id();
  const char* call = nullptr;  ///< the last one made
  CUptiResult result = CUPTI_SUCCESS;

  void finalize() {
    call = "cuptiUnsubscribe";
    if ((result = give_up_subscriber()) != CUPTI_SUCCESS) return;
    call = "cuptiFinalize";
    if ((result = cupti().cuptiFinalize()) == CUPTI_SUCCESS) Subscription::forget_cupti();
  }

  void on_callback(CUpti_CallbackDomain domain, CUpti_CallbackId,
                   const void* data) noexcept override {
    if (domain != CUPTI_CB_DOMAIN_DRIVER_API || std::this_thread::get_id() != thread) return;
    if (!call && static_cast<const CUpti_CallbackData*>(data)->callbackSite == CUPTI_API_EXIT)
      finalize();
  }

  void on_buffer(uint8_t*, size_t) noexcept override {}
};

}  // namespace

Subscription::Subscription() {
  // In a forked child the listener's locks may be held by threads that no longer exist.
  static const int fork_handler =
      pthread_atfork(nullptr, nullptr, [] { current_listener = nullptr; });
  if (fork_handler != 0) throw Error("cannot register a fork handler");
  if (attached_in && attached_in != getpid()) {
    throw Error(
        "CUPTI hangs in a process that was forked from one that had used it. Start workers with "
        "'spawn', or profile the whole program with 'kernelprof run'");
  }
  if (subscribed.exchange(true)) {
    throw Error("CUPTI is in use by another profile or KernelProfiler of this process");
  }
  if (finalized.exchange(false)) {
    held = {};
    forget_range_profilers();
    buffers.write_off();
  }
  if (held.subscriber) return;
  CUpti_SubscriberHandle subscriber = nullptr;
  const CUptiResult result = cupti().cuptiSubscribe(&subscriber, on_callback, nullptr);
  if (result != CUPTI_SUCCESS) subscribed = false;
  check(result, "cuptiSubscribe");
  held.subscriber = subscriber;
  attached_in = getpid();
}

Subscription::~Subscription() {
  stop_listening();
  // Only after an earlier failure, which has been reported, is anything left to undo.
  if (held.subscriber && !finalized) {
    disable_tracing();
    restore_thread_ids();
    give_up_subscriber();
  }
  subscribed = false;
}

void Subscription::start(Listener& listener, const std::vector<CUpti_CallbackId>& driver_calls,
                         const TraceOptions& options) {
  if (!options.is_the_runs || has_buffers()) flush_old_records();  // the driver may be starting
  KP_CUPTI(cuptiActivityRegisterCallbacks, on_buffer_needed, on_buffer_filled);
  current_listener = &listener;
  offered_bytes = options.prompt ? kLeastOfferedBytes : kBufferBytes;
  KP_CUPTI(cuptiEnableDomain, 1, held.subscriber, CUPTI_CB_DOMAIN_STATE);
  for (const auto id :
       {CUPTI_CBID_RESOURCE_CONTEXT_CREATED, CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING,
        CUPTI_CBID_RESOURCE_STREAM_DESTROY_STARTING, CUPTI_CBID_RESOURCE_MODULE_LOADED,
        CUPTI_CBID_RESOURCE_MODULE_UNLOAD_STARTING}) {
    KP_CUPTI(cuptiEnableCallback, 1, held.subscriber, CUPTI_CB_DOMAIN_RESOURCE, id);
  }
  for (const auto id : {CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED, CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED,
                        CUPTI_CBID_RESOURCE_GRAPHNODE_DESTROY_STARTING}) {
    if (options.callers)
      KP_CUPTI(cuptiEnableCallback, 1, held.subscriber, CUPTI_CB_DOMAIN_RESOURCE, id);
  }
  for (const CUpti_CallbackId id : driver_calls) watch(id, true);
  if (!held.thread_ids_before) {
    CUpti_ActivityThreadIdType thread_ids{};
    KP_CUPTI(cuptiGetThreadIdType, &thread_ids);
    KP_CUPTI(cuptiSetThreadIdType, CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM);
    held.thread_ids_before = thread_ids;
  }
  std::vector kinds{CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
                    CUPTI_ACTIVITY_KIND_MEMCPY,
                    CUPTI_ACTIVITY_KIND_MEMCPY2,
                    CUPTI_ACTIVITY_KIND_MEMSET,
                    CUPTI_ACTIVITY_KIND_DRIVER,
                    CUPTI_ACTIVITY_KIND_RUNTIME};
  if (options.memory) kinds.push_back(CUPTI_ACTIVITY_KIND_MEMORY2);
  for (const auto kind : kinds) {
    KP_CUPTI(cuptiActivityEnable, kind);
    held.kinds.insert(kind);
  }
  // Only after the kinds, which would override it. An id that CUPTI refuses merely stays on.
  const auto unwanted = options.all_calls ? &ApiFunctions::chatter : &ApiFunctions::workless;
  for (const CUpti_CallbackId id : api_functions(CUPTI_CB_DOMAIN_DRIVER_API).*unwanted) {
    static_cast<void>(cupti().cuptiActivityEnableDriverApi(id, 0));
  }
  for (const CUpti_CallbackId id : api_functions(CUPTI_CB_DOMAIN_RUNTIME_API).*unwanted) {
    static_cast<void>(cupti().cuptiActivityEnableRuntimeApi(id, 0));
  }
}

void Subscription::watch(CUpti_CallbackId call, bool on) {
  if (finalized) return;
  KP_CUPTI(cuptiEnableCallback, on, held.subscriber, CUPTI_CB_DOMAIN_DRIVER_API, call);
}

void Subscription::trace_kernels(bool on) {
  if (finalized) return;
  if (on) return KP_CUPTI(cuptiActivityEnable, CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
  KP_CUPTI(cuptiActivityDisable, CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
}

void Subscription::pace_buffers(size_t valid_bytes, int64_t gpu_ns) {
  if (gpu_ns == 0) return;
  const double fitting = std::min(valid_bytes * kGpuNsPerBuffer / gpu_ns, 2.0 * valid_bytes);
  offered_bytes =
      std::clamp(static_cast<size_t>(fitting) & ~size_t{7}, kLeastOfferedBytes, kBufferBytes);
}

bool Subscription::has_buffers() { return buffers.any_lent() && !finalized; }

void Subscription::drain() {
  if (finalized) return;
  const CUptiResult disabled = disable_tracing();
  KP_CUPTI(cuptiActivityFlushAll, CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
  check(disabled, "cuptiActivityDisable");
}

void Subscription::unsubscribe() {
  stop_listening();  // a callback may be about to flush
  if (finalized) return;
  disable_tracing();  // once more, if `drain` could not
  const CUptiResult restored = restore_thread_ids();
  check(give_up_subscriber(), "cuptiUnsubscribe");
  check(restored, "cuptiSetThreadIdType");
}

void Subscription::forget_cupti() { finalized = true; }

bool Subscription::cupti_is_gone() { return finalized; }

void detach_cupti() {
  if (attached_in != getpid() || (finalized && !subscribed)) return;
  Finalizer finalizer;
  const Subscription ours;  // finalising would destroy another tool's state too
  require_untouched_clock();
  flush_old_records();
  if (cuda_initialized()) {
    current_listener = &finalizer;
    KP_CUPTI(cuptiEnableCallback, 1, held.subscriber, CUPTI_CB_DOMAIN_DRIVER_API,
             CUPTI_DRIVER_TRACE_CBID_cuCtxGetCurrent);
    current_context();
  } else {
    finalizer.finalize();
  }
  if (!finalizer.call) throw Error("CUPTI did not report the driver call that it was to leave in");
  check(finalizer.result, finalizer.call);
}

}  // namespace kernelprof
