// The stand-in driver: initialisation, two H100s, and their contexts.

#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>

#include "machine.h"

namespace {

pid_t initialized_in = 0;
CUctx_st* const primary = new CUctx_st[standin::kDevices]{{0, 0, {}}, {1, 0, {}}};
std::atomic<int> retains[standin::kDevices];
unsigned long long last_context_id = 0;
thread_local CUcontext stack[64];
thread_local int depth = 0;

bool exists(CUdevice device) { return device >= 0 && device < standin::kDevices; }

void report(CUpti_CallbackId id, CUcontext context) {
  CUpti_ResourceData data{};
  data.context = context;
  if (standin::tool) standin::tool->on_resource(id, data);
}

void create(CUcontext context) {
  std::unique_lock lock(standin::machine);
  if (context->id) return;
  context->id = ++last_context_id;
  context->streams = {new CUstream_st{context, 7u + context->device, true}};
  lock.unlock();
  report(CUPTI_CBID_RESOURCE_CONTEXT_CREATED, context);
}

/// The real driver may crash.
bool dangles(CUcontext context, const char* call) {
  if (!context || context->primary || context->id) return false;
  standin::violation(std::string(call) + " on a context that was destroyed");
  return true;
}

void destroy(CUcontext context) {
  if (!context->id) return;
  report(CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING, context);
  std::lock_guard lock(standin::machine);
  context->id = context->faults_at = 0;
  context->streams.clear();
}

thread_local bool injecting = false;

void inject() {
  const char* path = std::getenv("CUDA_INJECTION64_PATH");
  void* library = path ? dlopen(path, RTLD_NOW) : nullptr;
  if (void* initialize = library ? dlsym(library, "InitializeInjection") : nullptr) {
    injecting = true;
    reinterpret_cast<int (*)()>(initialize)();
    injecting = false;
  }
}

// cuda.core refuses a driver that lacks any function, so those not simulated get a stub each.
constexpr size_t kStubs = 1024;
auto& stubbed = *new std::vector<std::string>;

template <size_t Index>
CUresult stub() {
  std::fprintf(stderr, "The stand-in driver does not simulate %s\n", stubbed[Index].c_str());
  return CUDA_ERROR_NOT_SUPPORTED;
}

template <size_t... Index>
void* stub_for(const std::string& name, std::index_sequence<Index...>) {
  static constexpr std::array<CUresult (*)(), kStubs> stubs{&stub<Index>...};
  std::lock_guard lock(standin::machine);
  const size_t index = std::find(stubbed.begin(), stubbed.end(), name) - stubbed.begin();
  if (index == stubbed.size()) stubbed.push_back(name);
  return reinterpret_cast<void*>(stubs.at(index));
}

}  // namespace

namespace standin {

// As with the real driver, CUDA is lost to a child forked after cuInit.
bool initialized() {
  if (injecting) std::abort();  // the real driver is in the middle of starting
  return initialized_in == getpid();
}

CUcontext current() { return depth ? stack[depth - 1] : nullptr; }

CUresult state_of(CUcontext context) {
  if (!context) return CUDA_ERROR_INVALID_CONTEXT;
  if (!context->id) return CUDA_ERROR_CONTEXT_IS_DESTROYED;
  const bool ruined = context->faults_at && context->faults_at <= now();
  return ruined ? CUDA_ERROR_ILLEGAL_ADDRESS : CUDA_SUCCESS;
}

}  // namespace standin

extern "C" {

CUresult cuGetProcAddress(const char* name, void** address, int, cuuint64_t,
                          CUdriverProcAddressQueryResult* status) {
  static void* const self = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
  *address = dlsym(self, (std::string(name) + "_v2").c_str());
  if (!*address) *address = dlsym(self, name);
  if (!*address) *address = stub_for(name, std::make_index_sequence<kStubs>());
  if (status) *status = CU_GET_PROC_ADDRESS_SUCCESS;
  return CUDA_SUCCESS;
}

CUresult cuGetErrorName(CUresult error, const char** name) {
  if (const int fault = standin::enter(__func__)) return static_cast<CUresult>(fault);
#define NAMED(code) \
  {                 \
    code, #code     \
  }
  static const std::map<CUresult, const char*> names{NAMED(CUDA_SUCCESS),
                                                     NAMED(CUDA_ERROR_INVALID_VALUE),
                                                     NAMED(CUDA_ERROR_OUT_OF_MEMORY),
                                                     NAMED(CUDA_ERROR_NOT_INITIALIZED),
                                                     NAMED(CUDA_ERROR_NO_DEVICE),
                                                     NAMED(CUDA_ERROR_INVALID_CONTEXT),
                                                     NAMED(CUDA_ERROR_INVALID_HANDLE),
                                                     NAMED(CUDA_ERROR_NOT_READY),
                                                     NAMED(CUDA_ERROR_ILLEGAL_ADDRESS),
                                                     NAMED(CUDA_ERROR_CONTEXT_IS_DESTROYED),
                                                     NAMED(CUDA_ERROR_UNKNOWN),
                                                     NAMED(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED),
                                                     NAMED(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED)};
  const auto found = names.find(error);
  *name = found == names.end() ? nullptr : found->second;
  return *name ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorString(CUresult error, const char** text) { return cuGetErrorName(error, text); }

// NVRTC asks for the driver's private tables, and does without.
CUresult cuGetExportTable(const void**, const CUuuid*) { return CUDA_ERROR_NOT_SUPPORTED; }

CUresult cuDriverGetVersion(int* version) {
  if (const int fault = standin::enter(__func__)) return static_cast<CUresult>(fault);
  *version = standin::option("driver_version") ? standin::option("driver_version") : 13000;
  return CUDA_SUCCESS;
}

CUresult cuInit(unsigned) {
  if (const int fault = standin::enter(__func__)) return static_cast<CUresult>(fault);
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  if (!initialized_in && visible && !*visible) return CUDA_ERROR_NO_DEVICE;
  if (!initialized_in) {
    inject();
    initialized_in = getpid();
  }
  return standin::initialized() ? CUDA_SUCCESS : CUDA_ERROR_NOT_INITIALIZED;
}

CUresult cuDeviceGetCount(int* count) {
  STANDIN_DRIVER_CALL_WITHOUT_CONTEXT();
  *count = standin::kDevices;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice* device, int index) {
  STANDIN_DRIVER_CALL_WITHOUT_CONTEXT();
  *device = index;
  return exists(index) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceGetName(char* name, int size, CUdevice) {
  STANDIN_DRIVER_CALL_WITHOUT_CONTEXT();
  std::snprintf(name, size, "Stand-in H100");
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid(CUuuid* uuid, CUdevice device) {
  STANDIN_DRIVER_CALL_WITHOUT_CONTEXT();
  std::memset(uuid, device + 1, sizeof *uuid);
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute which, CUdevice device) {
  STANDIN_DRIVER_CALL_WITHOUT_CONTEXT();
  static const std::map<CUdevice_attribute, int> h100{
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 9},
      {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 132},
      {CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE, 50 << 20},
      {CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE, 2619000},
      {CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH, 5120},
      {CU_DEVICE_ATTRIBUTE_CLOCK_RATE, 1980000},
      {CU_DEVICE_ATTRIBUTE_WARP_SIZE, 32},
      {CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK, 1024},
      {CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR, 2048},
      {CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK, 65536},
      {CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR, 65536},
      {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK, 48 << 10},
      {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, 227 << 10},
      {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR, 228 << 10},
      {CU_DEVICE_ATTRIBUTE_RESERVED_SHARED_MEMORY_PER_BLOCK, 1 << 10}};
  *value = h100.count(which) ? h100.at(which) : 0;
  if (which == CU_DEVICE_ATTRIBUTE_MPS_ENABLED) *value = standin::option("mps");
  return exists(device) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  STANDIN_DRIVER_CALL_WITHOUT_CONTEXT();
  if (!exists(device)) return CUDA_ERROR_INVALID_DEVICE;
  ++retains[device];
  standin::tally("retains", 1);
  create(*context = &primary[device]);
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned* flags, int* active) {
  STANDIN_DRIVER_CALL_WITHOUT_CONTEXT();
  *flags = 0;
  *active = primary[device].id != 0;
  return CUDA_SUCCESS;
}

CUresult standin_cuCtxCreate(CUcontext* context, CUdevice device) {
  create(*context = new CUctx_st{device, 0, {}, false});
  stack[depth++] = *context;
  return CUDA_SUCCESS;
}

CUresult cuCtxDestroy(CUcontext context) {
  STANDIN_DRIVER_CALL_WITHOUT_CONTEXT();
  const cuCtxDestroy_v2_params params{context};
  return standin::traced(CUPTI_DRIVER_TRACE_CBID_cuCtxDestroy_v2, &params, nullptr, [=](uint32_t) {
    destroy(context);
    if (standin::current() == context) --depth;
    return CUDA_SUCCESS;
  });
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
  STANDIN_DRIVER_CALL_WITHOUT_CONTEXT();
  standin::tally("retains", -1);
  if (--retains[device] == 0) destroy(&primary[device]);
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxReset(CUdevice device) {
  STANDIN_DRIVER_CALL_WITHOUT_CONTEXT();
  return standin::traced(CUPTI_DRIVER_TRACE_CBID_cuDevicePrimaryCtxReset_v2, [=](uint32_t) {
    destroy(&primary[device]);
    return CUDA_SUCCESS;
  });
}

CUresult cuCtxGetCurrent(CUcontext* context) {
  STANDIN_DRIVER_CALL_WITHOUT_CONTEXT();
  return standin::traced(CUPTI_DRIVER_TRACE_CBID_cuCtxGetCurrent, [=](uint32_t) {
    *context = standin::current();
    return CUDA_SUCCESS;
  });
}

CUresult cuCtxPushCurrent(CUcontext context) {
  STANDIN_DRIVER_CALL_WITHOUT_CONTEXT();
  if (!context || dangles(context, __func__) || !context->id || depth == 64)
    return CUDA_ERROR_INVALID_CONTEXT;
  stack[depth++] = context;
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext* context) {
  STANDIN_DRIVER_CALL_WITHOUT_CONTEXT();
  if (!depth) return CUDA_ERROR_INVALID_CONTEXT;
  if (context) *context = standin::current();
  --depth;
  return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) {
  STANDIN_DRIVER_CALL_WITHOUT_CONTEXT();
  if (depth) --depth;
  if (context) stack[depth++] = context;
  return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice* device) {
  STANDIN_DRIVER_CALL();
  *device = standin::current()->device;
  return CUDA_SUCCESS;
}

CUresult cuCtxGetId(CUcontext context, unsigned long long* id) {
  STANDIN_DRIVER_CALL_WITHOUT_CONTEXT();
  if (dangles(context, __func__)) return CUDA_ERROR_INVALID_CONTEXT;
  if (!context) context = standin::current();
  if (context) *id = context->id;
  return standin::state_of(context);
}
}
