#include <pybind11/numpy.h>

#include "python/bindings.h"

namespace kernelprof {
namespace {

template <class Record>
py::array to_array(std::vector<Record>&& records) {
  auto* owned = new std::vector<Record>(std::move(records));
  const py::capsule owner(owned,
                          [](void* held) { delete static_cast<std::vector<Record>*>(held); });
  return py::array_t<Record>(owned->size(), owned->data(), owner);
}

void register_dtypes() {
  PYBIND11_NUMPY_DTYPE(Launch, start_ns, duration_ns, correlation, scope, symbol, stream, grid,
                       shared_bytes, block, registers_per_thread, active_blocks_per_sm, device,
                       flags);
  PYBIND11_NUMPY_DTYPE(Copy, start_ns, duration_ns, bytes, scope, stream, device, kind);
  PYBIND11_NUMPY_DTYPE(Scope, start_ns, duration_ns, id, parent, label, kind, used_gpu);
  PYBIND11_NUMPY_DTYPE(CounterValue, value, correlation, metric);
}

}  // namespace

py::dict to_arrays(Batch batch) {
  // Not at import: it loads NumPy, which a program that only decorates need not pay for.
  PYBIND11_CONSTINIT static py::gil_safe_call_once_and_store<bool> registered;
  registered.call_once_and_store_result([] {
    register_dtypes();
    return true;
  });
  py::dict tables;
  tables["launches"] = to_array(std::move(batch.launches));
  tables["copies"] = to_array(std::move(batch.copies));
  tables["scopes"] = to_array(std::move(batch.scopes));
  tables["counters"] = to_array(std::move(batch.counters));
  return tables;
}

}  // namespace kernelprof
