#include "metrics/follow_up.h"
#include "metrics/metric_host.h"
#include "metrics/range_profiler.h"
#include "python/bindings.h"

namespace kernelprof {

void bind_metrics(py::module_& module) {
  module.def("supported_chips", &supported_chips);
  module.def("chip_name", &chip_name, ReleaseGil());

  py::class_<MetricHost>(module, "MetricHost")
      .def(py::init<const std::string&>())
      .def("base_names", &MetricHost::base_names)
      .def("suffixes", &MetricHost::suffixes)
      .def("describe", [](const MetricHost& host, const std::string& name) {
        const MetricInfo info = host.describe(name);
        return std::pair(info.unit, info.description);
      });

  py::class_<Condition>(module, "Condition")
      .def(py::init<std::vector<std::string>, double, double>());
  py::class_<FollowUp>(module, "FollowUp")
      .def(py::init<std::vector<std::string>, std::vector<Condition>>());
  module.def("choose_metrics", &choose_metrics);

  py::class_<MetricSet>(module, "MetricSet")
      .def(py::init<const std::string&, std::vector<std::string>>())
      .def("passes", &MetricSet::passes)
      .def("evaluate", [](const MetricSet& metrics, const py::bytes& counter_data, size_t range) {
        const std::string_view data(counter_data);
        return metrics.evaluate(Image(data.begin(), data.end()), range);
      });
}

}  // namespace kernelprof
