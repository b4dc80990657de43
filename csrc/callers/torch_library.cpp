#include "callers/torch_library.h"

#include <dlfcn.h>
#include <link.h>

#include <algorithm>
#include <cstring>
#include <mutex>
#include <string_view>

#include "error.h"

namespace kernelprof {
namespace {

// What follows the sequence number in a call: its inputs, keyword inputs and outputs, the forward
// thread, a handle, a flag, and a debug handle that also starts as -1.
constexpr size_t kInputs = 8, kInputCount = 16, kForwardThread = 104, kDebugHandle = 128;
constexpr size_t kValueBytes = 16;
constexpr const char* kUnknownBuild =
    "this PyTorch is older than 2.7, or is laid out unlike those that kernelprof knows";

template <class Value>
Value read_at(const void* object, size_t offset) {
  Value value;
  std::memcpy(&value, static_cast<const char*>(object) + offset, sizeof value);
  return value;
}

template <class Function>
void find_symbol(Function*& function, void* library, const char* symbol) {
  if (!(function = reinterpret_cast<Function*>(dlsym(library, symbol)))) throw Error(kUnknownBuild);
}

/// Its accessors are inline, so the number is found in a call that PyTorch makes for us.
size_t find_sequence_number(void* library) {
  void (*construct)(void*, uint8_t scope);
  void (*destroy)(void*);
  find_symbol(construct, library, "_ZN2at14RecordFunctionC1ENS_11RecordScopeE");
  find_symbol(destroy, library, "_ZN2at14RecordFunctionD1Ev");
  std::vector<int64_t> call(1024);
  construct(call.data(), TorchObserver::kOperators);
  std::vector<size_t> offsets;
  for (size_t word = 0; word < call.size(); ++word) {
    if (call[word] == -1) offsets.push_back(8 * word);
  }
  destroy(call.data());
  // Unused room at its start may hold anything, so the last two count.
  const size_t count = offsets.size();
  if (count < 2 || offsets[count - 1] - offsets[count - 2] != kDebugHandle) {
    throw Error(kUnknownBuild);
  }
  return offsets[count - 2];
}

/// Strides, masks and windows decide their work. None of their lists holds tensors, which printing
/// would copy from the GPU.
bool needs_scalars(std::string_view name) {
  const auto has = [name](const char* part) { return name.find(part) != name.npos; };
  return name.substr(0, 6) == "aten::" &&
         (has("convolution") || has("conv_depthwise") || has("attention"));
}

}  // namespace

const TorchLibrary* TorchLibrary::loaded() {
  static std::mutex& mutex = *new std::mutex;
  static const TorchLibrary* library = nullptr;
  std::lock_guard lock(mutex);
  if (library) return library;
  std::string path;
  const auto check = [](dl_phdr_info* module, size_t, void* found) {
    if (!std::strstr(module->dlpi_name, "/libtorch_cpu.so")) return 0;
    *static_cast<std::string*>(found) = module->dlpi_name;
    return 1;
  };
  void* handle =
      dl_iterate_phdr(check, &path) ? dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD) : nullptr;
  return library = handle ? new TorchLibrary(handle) : nullptr;
}

TorchLibrary::TorchLibrary(void* handle) {
  find_symbol(add_observer, handle, "_ZN2at17addGlobalCallbackENS_22RecordFunctionCallbackE");
  find_symbol(remove_observer, handle, "_ZN2at14removeCallbackEm");
  find_symbol(current_thread, handle, "_ZN2at14RecordFunction15currentThreadIdEv");
  find_symbol(name, handle, "_ZNK2at14RecordFunction4nameEv");
  find_symbol(ends_elsewhere, handle, "_ZNK2at14RecordFunction7isAsyncEv");
  find_symbol(shapes_, handle, "_ZN5torch8profiler4impl10inputSizesERKN2at14RecordFunctionEb");
  find_symbol(types_, handle, "_ZN5torch8profiler4impl10inputTypesB5cxx11ERKN2at14RecordFunctionE");
  find_symbol(text_of_, handle, "_ZN5torch8profiler4impl11ivalueToStrB5cxx11ERKN3c106IValueEb");
  sequence_offset_ = find_sequence_number(handle);
}

int64_t TorchLibrary::sequence_number(const TorchCall& call) const {
  return read_at<int64_t>(&call, sequence_offset_);
}

uint64_t TorchLibrary::forward_thread(const TorchCall& call) const {
  return read_at<uint64_t>(&call, sequence_offset_ + kForwardThread);
}

TorchArguments TorchLibrary::arguments(const TorchCall& call) const noexcept try {
  TorchArguments found{shapes_(call, false), types_(call), {}};
  const size_t count = read_at<size_t>(&call, sequence_offset_ + kInputCount);
  if (found.shapes.size() != count || found.types.size() != count) return {};
  if (!needs_scalars(name(call))) return found;
  const char* value = read_at<const char*>(&call, sequence_offset_ + kInputs);
  for (const std::string& type : found.types) {
    const bool is_scalar = type == "Int" || type == "Bool" || type == "GenericList";
    found.scalars.push_back(is_scalar ? text_of_(value, false) : "");
    value += kValueBytes;
  }
  return found;
} catch (...) {  // as for a nested or a symbolic tensor
  return {};
}

}  // namespace kernelprof
