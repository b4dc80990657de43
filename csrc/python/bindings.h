#pragma once

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

namespace kernelprof {

namespace py = pybind11;

/// For calls that may wait for the GPU or for another thread.
using ReleaseGil = py::call_guard<py::gil_scoped_release>;

void bind_cpu(py::module_& module);
void bind_profiler(py::module_& module);
void bind_metrics(py::module_& module);
void bind_proxy(py::module_& module);
void bind_run(py::module_& module);
void bind_task_scopes(py::module_& module);

}  // namespace kernelprof
