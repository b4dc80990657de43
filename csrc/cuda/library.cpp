#include "cuda/library.h"

#include <dlfcn.h>

#include "error.h"

namespace kernelprof {

Library::Library(const std::string& path)
    : path_(path), handle_(dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL)) {
  if (!handle_) throw Error(dlerror());
}

void* Library::find(const char* name) const {
  void* symbol = dlsym(handle_, name);
  if (!symbol) throw Error(path_ + " is too old: it lacks " + name);
  return symbol;
}

}  // namespace kernelprof
