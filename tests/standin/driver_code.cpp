// The stand-in driver: modules and functions. Any image loads, and has any function.

#include <elf.h>

#include <algorithm>
#include <cstring>
#include <set>

#include "machine.h"

// A CUkernel is deliberately not a CUfunction, so that confusing the two fails.
struct CUkern_st {
  CUfunc_st* function;
};

namespace {

auto& functions = *new std::set<CUfunction>;
auto& kernels = *new std::set<CUkernel>;

CUfunction make_function(const std::string& name, const void* loaded) {
  const int registers = 16 + 8 * static_cast<int>(name.size() % 7);
  auto* function = new CUfunc_st{name, registers, name.find("tile") == name.npos ? 0 : 4096,
                                 *static_cast<const std::string*>(loaded)};
  std::lock_guard lock(standin::machine);
  functions.insert(function);
  return function;
}

bool is_function(CUfunction function) {
  std::lock_guard lock(standin::machine);
  return functions.count(function);
}

bool is_kernel(CUkernel kernel) {
  std::lock_guard lock(standin::machine);
  return kernels.count(kernel);
}

/// The size of a cubin, whose tables come last, or 0 for another image.
size_t cubin_size(const void* image) {
  if (std::strncmp(static_cast<const char*>(image), ELFMAG, SELFMAG) != 0) return 0;
  const auto& elf = *static_cast<const Elf64_Ehdr*>(image);
  return std::max(elf.e_shoff + elf.e_shnum * elf.e_shentsize,
                  elf.e_phoff + elf.e_phnum * elf.e_phentsize);
}

/// A module or a library is the string of its cubin.
template <class Handle>
CUresult load(Handle* handle, const void* image) {
  *handle =
      reinterpret_cast<Handle>(new std::string(static_cast<const char*>(image), cubin_size(image)));
  return CUDA_SUCCESS;
}

void report_module(CUpti_CallbackId id, const void* image) {
  const auto* text = static_cast<const char*>(image);
  std::string passing(text, std::max(cubin_size(image), std::strlen(text)));
  CUpti_ModuleResourceData module{1, passing.size(), passing.data()};
  CUpti_ResourceData data{};
  data.resourceDescriptor = &module;
  if (standin::tool) standin::tool->on_resource(id, data);
  std::fill(passing.begin(), passing.end(), '?');
}

int round_up(size_t value, int unit) { return static_cast<int>((value + unit - 1) / unit * unit); }

}  // namespace

namespace standin {

CUfunction launchable(CUfunction handle) {
  const auto kernel = reinterpret_cast<CUkernel>(handle);
  return is_kernel(kernel) ? kernel->function : is_function(handle) ? handle : nullptr;
}

}  // namespace standin

extern "C" {

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  STANDIN_DRIVER_CALL();
  report_module(CUPTI_CBID_RESOURCE_MODULE_LOADED, image);
  return load(module, image);
}

CUresult cuLibraryLoadData(CUlibrary* library, const void* image, CUjit_option*, void**, unsigned,
                           CUlibraryOption*, void**, unsigned) {
  STANDIN_DRIVER_CALL_WITHOUT_CONTEXT();
  if (cubin_size(image)) report_module(CUPTI_CBID_RESOURCE_MODULE_LOADED, image);
  return load(library, image);
}

CUresult cuLibraryGetModule(CUmodule* module, CUlibrary library) {
  *module = reinterpret_cast<CUmodule>(library);
  return CUDA_SUCCESS;
}
CUresult cuLibraryUnload(CUlibrary) { return CUDA_SUCCESS; }

CUresult cuModuleUnload(CUmodule) {
  STANDIN_DRIVER_CALL_WITHOUT_CONTEXT();
  report_module(CUPTI_CBID_RESOURCE_MODULE_UNLOAD_STARTING, "");
  return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  STANDIN_DRIVER_CALL();
  *function = make_function(name, module);
  return CUDA_SUCCESS;
}

CUresult cuLibraryGetKernel(CUkernel* kernel, CUlibrary library, const char* name) {
  STANDIN_DRIVER_CALL_WITHOUT_CONTEXT();
  *kernel = new CUkern_st{make_function(name, library)};
  std::lock_guard lock(standin::machine);
  kernels.insert(*kernel);
  return CUDA_SUCCESS;
}

CUresult cuKernelGetFunction(CUfunction* function, CUkernel kernel) {
  STANDIN_DRIVER_CALL();
  if (!is_kernel(kernel)) return CUDA_ERROR_INVALID_HANDLE;
  *function = kernel->function;
  return CUDA_SUCCESS;
}

CUresult cuKernelGetName(const char** name, CUkernel kernel) {
  if (!is_kernel(kernel)) return CUDA_ERROR_INVALID_HANDLE;
  *name = kernel->function->name.c_str();
  return CUDA_SUCCESS;
}

CUresult cuFuncGetName(const char** name, CUfunction function) {
  STANDIN_DRIVER_CALL();
  if (!is_function(function)) return CUDA_ERROR_INVALID_HANDLE;
  *name = function->name.c_str();
  return CUDA_SUCCESS;
}

CUresult cuFuncGetAttribute(int* value, CUfunction_attribute which, CUfunction function) {
  STANDIN_DRIVER_CALL();
  if (!is_function(function)) return CUDA_ERROR_INVALID_HANDLE;
  *value = which == CU_FUNC_ATTRIBUTE_NUM_REGS                ? function->registers
           : which == CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES     ? function->static_shared
           : which == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK ? 1024
                                                              : 0;
  return CUDA_SUCCESS;
}

CUresult cuKernelGetAttribute(int* value, CUfunction_attribute which, CUkernel kernel, CUdevice) {
  if (!is_kernel(kernel)) return CUDA_ERROR_INVALID_HANDLE;
  return cuFuncGetAttribute(value, which, kernel->function);
}

// An H100's limits, worked out apart from the calculator that the product uses.
CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, CUfunction handle, int threads,
                                                     size_t dynamic_shared) {
  STANDIN_DRIVER_CALL();
  const CUfunction function = standin::launchable(handle);
  if (!function) return CUDA_ERROR_INVALID_HANDLE;
  const int warps = round_up(threads, 32) / 32;
  const int warps_by_registers = 4 * (16384 / round_up(32 * function->registers, 256));
  const int shared = round_up(function->static_shared + dynamic_shared + 1024, 128);
  *blocks = std::min({32, 64 / warps, warps_by_registers / warps, (228 << 10) / shared});
  return CUDA_SUCCESS;
}

CUresult cuOccupancyMaxActiveClusters(int* clusters, CUfunction, const CUlaunchConfig*) {
  STANDIN_DRIVER_CALL();
  *clusters = standin::kActiveClusters;
  return CUDA_SUCCESS;
}

CUresult cuOccupancyMaxPotentialBlockSize(int* grid, int* block, CUfunction, CUoccupancyB2DSize,
                                          size_t, int) {
  *grid = 264;
  *block = 1024;
  return CUDA_SUCCESS;
}
}
