#include "toolkits/event_pool.h"

#include <cmath>
#include <memory>
#include <utility>

#include "cuda/device.h"
#include "cuda/driver.h"
#include "error.h"

namespace kernelprof {
namespace {

// Elapsed times are floats, which resolve 60 ns at one second but only 250 us at one hour.
constexpr int64_t kRebaseAfterNs = 1'000'000'000;

}  // namespace

int64_t elapsed_ns(CUevent from, CUevent to) {
  float milliseconds = 0;
  KP_CUDA(cuEventElapsedTime, &milliseconds, from, to);
  return std::llround(double{milliseconds} * 1e6);
}

EventPool::EventPool(const Clock& clock)
    : context_(current_context()),
      device_(current_device()),
      is_primary_(context_ == primary_context(device_)) {
  KP_CUDA(cuCtxGetId, context_, &context_id_);
  try {
    place_base(clock);
  } catch (...) {
    destroy_events();
    throw;
  }
}

EventPool::~EventPool() { destroy_events(); }

void EventPool::place_base(const Clock& clock) {
  // On a stream of our own, the base event waits for none of the program's work.
  const RelaxedCapture relaxed;
  CUstream stream = nullptr;
  KP_CUDA(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
  const std::unique_ptr<CUstream_st, decltype(Driver::cuStreamDestroy)> owner(
      stream, driver().cuStreamDestroy);
  base_ = take();
  KP_CUDA(cuEventRecord, base_, stream);
  KP_CUDA(cuEventSynchronize, base_);
  base_ns_ = clock.now();
}

void EventPool::destroy_events() {
  try {
    if (standing() != Standing::kAlive) return;
    for (CUevent event : all_) static_cast<void>(driver().cuEventDestroy(event));
  } catch (const Error&) {  // a context that has faulted frees them when it goes
  }
}

EventPool::Standing EventPool::standing() const {
  unsigned long long id = 0;
  const CUresult result = driver().cuCtxGetId(is_primary_ ? context_ : nullptr, &id);
  if (result != CUDA_ERROR_CONTEXT_IS_DESTROYED && result != CUDA_ERROR_INVALID_CONTEXT) {
    check(result, "cuCtxGetId");
    if (id == context_id_) return Standing::kAlive;
  }
  return is_primary_ ? Standing::kGone : Standing::kUnknown;
}

CUevent EventPool::take() {
  CUevent event = nullptr;
  if (idle_.empty()) {
    KP_CUDA(cuEventCreate, &event, CU_EVENT_DEFAULT);
    all_.push_back(event);
  } else {
    event = idle_.back();
    idle_.pop_back();
  }
  return event;
}

int64_t EventPool::redeem(CUevent event) {
  const int64_t since_base = elapsed_ns(base_, event);
  const int64_t time = base_ns_ + since_base;
  if (since_base > kRebaseAfterNs) {
    std::swap(base_, event);
    base_ns_ = time;
  }
  give_back(event);
  return time;
}

}  // namespace kernelprof
