#pragma once

#include <cuda.h>

#include "cuda/library.h"

// The `_v2` that this name stands for needs a 12.8 driver; every driver has the original.
#undef cuEventElapsedTime
extern "C" CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end);

namespace kernelprof {

/// The driver functions that we use. cuInit is not among them: initialising CUDA on a program's
/// behalf would freeze CUDA_VISIBLE_DEVICES and break CUDA in the children that it forks.
struct Driver {
  Library library{"libcuda.so.1"};
  KP_BIND(cuGetErrorName);
  KP_BIND(cuDriverGetVersion);
  KP_BIND(cuDeviceGetCount);
  KP_BIND(cuDeviceGet);
  KP_BIND(cuDeviceGetName);
  KP_BIND(cuDeviceGetAttribute);
  KP_BIND(cuDevicePrimaryCtxGetState);
  KP_BIND(cuDevicePrimaryCtxRetain);
  KP_BIND(cuDevicePrimaryCtxRelease);
  KP_BIND(cuCtxGetCurrent);
  KP_BIND(cuCtxGetDevice);
  KP_BIND(cuCtxGetId);
  KP_BIND(cuCtxPushCurrent);
  KP_BIND(cuCtxPopCurrent);
  KP_BIND(cuCtxSynchronize);
  KP_BIND(cuStreamCreate);
  KP_BIND(cuStreamDestroy);
  KP_BIND(cuStreamGetId);
  KP_BIND(cuStreamGetCtx);
  KP_BIND(cuStreamIsCapturing);
  KP_BIND(cuThreadExchangeStreamCaptureMode);
  KP_BIND(cuEventCreate);
  KP_BIND(cuEventDestroy);
  KP_BIND(cuEventRecord);
  KP_BIND(cuEventQuery);
  KP_BIND(cuEventSynchronize);
  KP_BIND(cuEventElapsedTime);
  KP_BIND(cuKernelGetFunction);
  KP_BIND(cuFuncGetAttribute);
  KP_BIND(cuFuncGetName);
  KP_BIND(cuOccupancyMaxActiveBlocksPerMultiprocessor);
  KP_BIND(cuOccupancyMaxActiveClusters);
};

/// Opens the driver on first use; throws if there is none.
const Driver& driver();

void check(CUresult result, const char* call);
#define KP_CUDA(name, ...) ::kernelprof::check(::kernelprof::driver().name(__VA_ARGS__), #name)

/// Whether the program has initialised CUDA.
bool cuda_initialized();
/// Null if this thread has none, or CUDA is not initialised.
CUcontext current_context();
/// Whether work sent to `stream` now would enter, or break, a graph capture.
bool is_capturing(CUstream stream);
/// Waits for a context, which need not be the current one.
void synchronize(CUcontext context);
/// The one that its work runs in. For a default stream, that is the current one.
CUcontext context_of(CUstream stream);
/// Null unless it is active. Its handle is valid even once it is reset.
CUcontext primary_context(CUdevice device);

/// Makes a context current on this thread for a while.
class CurrentContext {
 public:
  explicit CurrentContext(CUcontext context);
  CurrentContext(const CurrentContext&) = delete;
  ~CurrentContext();

 private:
  const bool pushed_;
};

/// Lets this thread wait and query for a while without invalidating a graph capture.
class RelaxedCapture {
 public:
  RelaxedCapture();
  RelaxedCapture(const RelaxedCapture&) = delete;
  ~RelaxedCapture();

 private:
  CUstreamCaptureMode mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
};

}  // namespace kernelprof
