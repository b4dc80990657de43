#pragma once

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "records.h"

namespace kernelprof {

namespace py = pybind11;

/// For calls that may wait for the GPU or for another thread.
using ReleaseGil = py::call_guard<py::gil_scoped_release>;

void bind_profiler(py::module_& module);
void bind_metrics(py::module_& module);
void bind_proxy(py::module_& module);

/// NumPy record arrays by table name, which take over the batch's memory.
py::dict to_arrays(Batch batch);

}  // namespace kernelprof
