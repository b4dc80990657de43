#include "cpu/yardstick.h"
#include "cuda/cupti_api.h"
#include "cuda/device.h"
#include "cuda/driver.h"
#include "error.h"
#include "function_labels.h"
#include "names.h"
#include "nvtx_regions.h"
#include "python/bindings.h"
#include "toolkits/subscription.h"

namespace kernelprof {
namespace {

void translate(std::exception_ptr thrown) {
  try {
    if (thrown) std::rethrow_exception(thrown);
  } catch (const Error& error) {
    py::set_error(py::module_::import("kernelprof.common.errors").attr("ToolkitError"),
                  error.what());
  }
}

void bind_devices(py::module_& module) {
  py::class_<Device>(module, "Device")
      .def_readonly("index", &Device::index)
      .def_readonly("name", &Device::name)
      .def_readonly("major", &Device::major)
      .def_readonly("minor", &Device::minor)
      .def_readonly("multiprocessors", &Device::multiprocessors)
      .def_readonly("l2_bytes", &Device::l2_bytes)
      .def_readonly("clock_khz", &Device::clock_khz)
      .def_readonly("memory_clock_khz", &Device::memory_clock_khz)
      .def_readonly("memory_bus_bits", &Device::memory_bus_bits);
  module.def("devices", &devices);
  module.def("cuda_initialized", &cuda_initialized);
  module.def("read_yardstick", [] {
    const auto reading = read_yardstick();
    return std::pair(reading.chain_ns, reading.wide_ns);
  });
  module.def("driver_version", [] {
    int version = 0;
    KP_CUDA(cuDriverGetVersion, &version);
    return version;
  });
  module.def("load_cupti", &load_cupti);
  module.def("load_counter_libraries", &load_counter_libraries);
  module.def("cupti_version", &cupti_version);
  module.def("detach_cupti", &detach_cupti, ReleaseGil());
}

void bind_names(py::module_& module) {
  module.def("add_label", [](const std::string& text) { return labels().add(text); });
  module.def("describe_label", [](const std::string& text) { label_descriptions().add(text); });
  module.def("label_function",
             [](uintptr_t function, uint32_t label) { function_labels().set(function, label); });
  module.def("demangle", &demangle);
  module.def("readable_name", &readable_name);
  module.def("nvtx_has_listener", &nvtx_has_listener);
  module.def("nvtx_push", &nvtx_push);
  module.def("nvtx_pop", &nvtx_pop);
  module.def("nvtx_start", &nvtx_start);
  module.def("nvtx_end", &nvtx_end);
}

}  // namespace
}  // namespace kernelprof

PYBIND11_MODULE(_core, module) {
  using namespace kernelprof;
  py::register_local_exception_translator(translate);
  bind_devices(module);
  bind_names(module);
  bind_metrics(module);
  bind_profiler(module);
  bind_proxy(module);
  bind_run(module);
  bind_task_scopes(module);
  bind_cpu(module);
}
