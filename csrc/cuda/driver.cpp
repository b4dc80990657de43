#include "cuda/driver.h"

#include <string>

#include "error.h"

namespace kernelprof {

const Driver& driver() {
  static const Driver* table = [] {
    try {
      return new Driver;
    } catch (const Error& error) {
      throw Error(std::string("no usable NVIDIA driver (") + error.what() + ")");
    }
  }();
  return *table;
}

void check(CUresult result, const char* call) {
  if (result == CUDA_SUCCESS) return;
  const char* name = nullptr;
  if (driver().cuGetErrorName(result, &name) != CUDA_SUCCESS) name = "an unknown error";
  throw Error(std::string(call) + " failed with " + name + " (" + std::to_string(result) + ")");
}

bool cuda_initialized() {
  int count = 0;
  switch (const CUresult result = driver().cuDeviceGetCount(&count)) {
    case CUDA_ERROR_NOT_INITIALIZED:
    case CUDA_ERROR_DEINITIALIZED:
    // The rest are left over from a cuInit that failed.
    case CUDA_ERROR_NO_DEVICE:
    case CUDA_ERROR_STUB_LIBRARY:
    case CUDA_ERROR_SYSTEM_NOT_READY:
    case CUDA_ERROR_SYSTEM_DRIVER_MISMATCH:
    case CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE:
      return false;
    default:
      check(result, "cuDeviceGetCount");
      return true;
  }
}

CUcontext current_context() {
  CUcontext context = nullptr;
  const CUresult result = driver().cuCtxGetCurrent(&context);
  if (result == CUDA_ERROR_NOT_INITIALIZED) return nullptr;
  check(result, "cuCtxGetCurrent");
  return context;
}

bool is_capturing(CUstream stream) {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  const CUresult result = driver().cuStreamIsCapturing(stream, &status);
  if (result == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT) return true;
  check(result, "cuStreamIsCapturing");
  return status != CU_STREAM_CAPTURE_STATUS_NONE;
}

void synchronize(CUcontext context) {
  if (current_context() == context) return KP_CUDA(cuCtxSynchronize);
  KP_CUDA(cuCtxPushCurrent, context);
  const CUresult result = driver().cuCtxSynchronize();
  KP_CUDA(cuCtxPopCurrent, &context);
  check(result, "cuCtxSynchronize");
}

CUcontext context_of(CUstream stream) {
  CUcontext context = nullptr;
  KP_CUDA(cuStreamGetCtx, stream, &context);
  return context;
}

CUcontext primary_context(CUdevice device) {
  unsigned flags = 0;
  int active = 0;
  KP_CUDA(cuDevicePrimaryCtxGetState, device, &flags, &active);
  if (!active) return nullptr;  // retaining it would create it
  CUcontext primary = nullptr;
  KP_CUDA(cuDevicePrimaryCtxRetain, &primary, device);
  KP_CUDA(cuDevicePrimaryCtxRelease, device);
  return primary;
}

CurrentContext::CurrentContext(CUcontext context) : pushed_(current_context() != context) {
  if (pushed_) KP_CUDA(cuCtxPushCurrent, context);
}

// Undoing a push that succeeded fails only once the driver has shut down.
CurrentContext::~CurrentContext() {
  CUcontext popped = nullptr;
  if (pushed_) static_cast<void>(driver().cuCtxPopCurrent(&popped));
}

RelaxedCapture::RelaxedCapture() { KP_CUDA(cuThreadExchangeStreamCaptureMode, &mode_); }

// Undoing an exchange that succeeded fails only once the driver has shut down.
RelaxedCapture::~RelaxedCapture() {
  static_cast<void>(driver().cuThreadExchangeStreamCaptureMode(&mode_));
}

}  // namespace kernelprof
