// The stand-in driver: how calls reach CUPTI, and three calls of a runtime built on it.

#include <unistd.h>

#include <atomic>

#include "machine.h"

using namespace standin;

namespace {

std::atomic<uint32_t> last_correlation{0};
thread_local uint32_t runtime_correlation = 0;

void report(Work call, CUpti_CallbackId id, uint32_t correlation, int64_t start, int result) {
  call.call = id;
  call.correlation = correlation;
  call.start = start;
  call.duration = now() - start;
  call.result = result;
  call.thread = gettid();
  tool->on_work(call);
}

template <class Body>
int runtime_call(CUpti_CallbackId id, Body body) {
  if (!tool || !tool->records(CUPTI_CB_DOMAIN_RUNTIME_API, id)) return body();
  const int64_t start = now();
  const uint32_t correlation = runtime_correlation = last_correlation += 3;
  const int result = body();
  runtime_correlation = 0;
  report({Work::kRuntimeCall}, id, correlation, start, result);
  return result;
}

}  // namespace

void standin::restart_correlation_ids() { last_correlation = 0; }

CUresult standin::traced(CUpti_CallbackId id, const void* params, const char* symbol,
                         const std::function<CUresult(uint32_t)>& body) {
  const bool watched = tool && tool->watches(id);
  const bool recorded =
      tool && !runtime_correlation && tool->records(CUPTI_CB_DOMAIN_DRIVER_API, id);
  if (!watched && !recorded) return body(runtime_correlation);
  CUresult result = CUDA_SUCCESS;
  uint64_t scratch = 0;
  CUpti_CallbackData call{};
  call.functionParams = params;
  call.symbolName = symbol;
  call.context = current();
  call.correlationData = &scratch;
  call.correlationId = runtime_correlation ? runtime_correlation : last_correlation += 3;
  call.callbackSite = CUPTI_API_ENTER;
  if (watched) tool->on_call(id, call);
  const int64_t start = now();
  result = body(call.correlationId);
  if (recorded) report({Work::kDriverCall}, id, call.correlationId, start, result);
  call.callbackSite = CUPTI_API_EXIT;
  call.functionReturnValue = &result;
  if (watched) tool->on_call(id, call);
  return result;
}

extern "C" {

int standin_cudaMalloc(CUdeviceptr* pointer, size_t bytes) {
  return runtime_call(CUPTI_RUNTIME_TRACE_CBID_cudaMalloc_v3020,
                      [=] { return cuMemAlloc(pointer, bytes); });
}

int standin_cudaLaunchKernel(CUfunction function, long long argument) {
  void* arguments[] = {&argument};
  return runtime_call(CUPTI_RUNTIME_TRACE_CBID_cudaLaunchKernel_v7000, [&] {
    return cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, nullptr, arguments, nullptr);
  });
}

int standin_cudaDeviceSynchronize() {
  return runtime_call(CUPTI_RUNTIME_TRACE_CBID_cudaDeviceSynchronize_v3020, cuCtxSynchronize);
}
}
