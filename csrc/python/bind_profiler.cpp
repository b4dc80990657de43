#include <optional>

#include "lines/cubins.h"
#include "profiler.h"
#include "python/bindings.h"
#include "python/task_scopes.h"

namespace kernelprof {
namespace {

using namespace py::literals;

template <class Number>
std::optional<Number> measured(Number value) {
  return value == kAbsent ? std::nullopt : std::optional(value);
}

std::optional<double> milliseconds(int64_t ns) {
  return ns == kAbsent ? std::nullopt : std::optional(static_cast<double>(ns) / 1e6);
}

template <class Number>
std::optional<uint64_t> volume(const Number (&extent)[3]) {
  if (extent[0] == 0) return std::nullopt;
  return uint64_t{extent[0]} * extent[1] * extent[2];
}

LaunchConfig launch_config(uintptr_t function, Dim3 grid, Dim3 block, uint32_t shared_bytes,
                           uintptr_t stream) {
  return {reinterpret_cast<CUfunction>(function), grid, block, shared_bytes,
          reinterpret_cast<CUstream>(stream)};
}

/// Taichi's names for a launch's attributes. `launch_of` finds the launch in a `Record`.
template <class Record, class Getter>
py::class_<Record> with_attributes(py::class_<Record> type, Getter launch_of) {
  const auto field = [&](const char* name, auto read) {
    type.def_property_readonly(name, [=](const Record& record) { return read(launch_of(record)); });
  };
  field("register_per_thread", [](const Launch& l) { return measured(l.registers_per_thread); });
  field("shared_mem_per_block", [](const Launch& l) { return measured(l.shared_bytes); });
  field("grid_size", [](const Launch& l) { return volume(l.grid); });
  field("block_size", [](const Launch& l) { return volume(l.block); });
  field("active_blocks_per_multiprocessor",
        [](const Launch& l) { return measured(l.active_blocks_per_sm); });
  return type;
}

void bind_records(py::module_& module) {
  with_attributes(py::class_<Launch>(module, "KernelAttributes"),
                  [](const Launch& l) { return l; });

  using Record = TracedRecord;
  with_attributes(py::class_<Record>(module, "TracedRecord"),
                  [](const Record& r) { return r.launch; })
      .def_readonly("name", &Record::name)
      .def_readonly("on_host", &Record::on_host)
      .def_readonly("metrics", &Record::metrics)
      .def_property_readonly(
          "symbol",
          [](const Record& r) { return r.symbol.empty() ? std::nullopt : std::optional(r.symbol); })
      .def_property_readonly("kernel_time",
                             [](const Record& r) { return milliseconds(r.launch.duration_ns); })
      .def_property_readonly("base_time",
                             [](const Record& r) { return milliseconds(r.launch.start_ns); })
      .def_property_readonly("device", [](const Record& r) { return measured(r.launch.device); })
      .def_property_readonly("stream", [](const Record& r) { return measured(r.launch.stream); })
      .def_property_readonly("replayed",
                             [](const Record& r) { return (r.launch.flags & kReplayed) != 0; });

  using Result = KernelStatistics;
  py::class_<Result>(module, "KernelStatistics")
      .def_readonly("name", &Result::name)
      .def_readonly("counter", &Result::counter)
      .def_readonly("min", &Result::min)
      .def_readonly("max", &Result::max)
      .def_readonly("total", &Result::total)
      .def_readonly("replayed", &Result::replayed)
      .def_readonly("on_host", &Result::on_host)
      .def_property_readonly("avg", [](const Result& r) { return r.total / r.counter; });
}

void bind_options(py::module_& module) {
  module.attr("STREAM_SPAN") = int{kStreamSpan};
  py::enum_<ScopeKind>(module, "ScopeKind")
      .value("REGION", ScopeKind::kRegion)
      .value("FUNCTION", ScopeKind::kFunction)
      .value("KERNEL", ScopeKind::kKernel);
  py::enum_<Outcome>(module, "Outcome")
      .value("TIMED", Outcome::kTimed)
      .value("UNTIMED", Outcome::kUntimed)
      .value("NOTHING_RAN", Outcome::kNothingRan);
  py::class_<LaunchConfig>(module, "LaunchConfig")
      .def(py::init(&launch_config), "function"_a = 0, "grid"_a = Dim3{}, "block"_a = Dim3{},
           "shared_bytes"_a = 0, "stream"_a = 0);
  py::class_<CounterOptions>(module, "CounterOptions")
      .def(py::init<>())
      .def_readwrite("metrics", &CounterOptions::metrics)
      .def_readwrite("follow_ups", &CounterOptions::follow_ups)
      .def_readwrite("kernels", &CounterOptions::kernels)
      .def_readwrite("skip", &CounterOptions::skip)
      .def_readwrite("limit", &CounterOptions::limit)
      .def_readwrite("sampled_launches", &CounterOptions::sampled_launches)
      .def_readwrite("image_folder", &CounterOptions::image_folder);
  module.def("cubin_crc", &crc_of);
}

}  // namespace

void bind_profiler(py::module_& module) {
  bind_records(module);
  bind_options(module);
  module.def("add_compile_time", [](int64_t ns) { this_thread().compile_ns += ns; });
  module.def("set_tuning", [](bool tunes) { return std::exchange(this_thread().tunes, tunes); });
  py::class_<Entry, EntryPtr>(module, "Entry").def_property_readonly("id", &Entry::id);

  using Self = KernelProfiler;
  py::class_<Self, std::shared_ptr<Self>>(module, "KernelProfiler")
      .def(py::init([](bool memory, bool callers, bool prompt, bool all_calls) {
             return std::make_shared<Self>(TraceOptions{memory, callers, prompt, false, all_calls});
           }),
           "memory"_a = false, "callers"_a = false, "prompt"_a = false, "all_calls"_a = true)
      .def(
          "set_profiler_toolkit",
          [](Self& self, const std::string& name) { self.set_profiler_toolkit(name); },
          ReleaseGil())
      .def("toolkit_name", &Self::toolkit_name)
      .def("reinit_with_metrics", &Self::reinit_with_metrics, ReleaseGil())
      .def("get_device_name", &Self::get_device_name)
      .def("trace", &Self::trace)
      .def("start_with_handle",
           [](Self& self, const std::string& name, uintptr_t stream) {
             return self.start_with_handle(name, reinterpret_cast<CUstream>(stream));
           })
      .def("stop", &Self::stop)
      .def("record_kernel_attributes", &Self::record_kernel_attributes)
      .def("sync", &Self::sync, ReleaseGil())
      .def("update", &Self::update, ReleaseGil())
      .def("clear", &Self::clear, ReleaseGil())
      .def(
          "close", [](Self& self) { self.close(); }, ReleaseGil())
      .def("get_traced_records", &Self::get_traced_records)
      .def("statistics_on_traced_records", &Self::statistics_on_traced_records)
      .def("forked", &Self::forked)
      .def("enter", &enter_in_task)
      .def("leave", &Self::leave)
      .def("watch_launches", &Self::watch_launches)
      .def("now", &Self::now)
      .def("current_scope", &Self::current_scope)
      .def("begin", [](Self& self, const LaunchConfig& config, ScopeId scope,
                       uint8_t flags) { return self.toolkit()->begin(config, scope, flags); })
      .def("end",
           [](Self& self, Ticket ticket, Outcome outcome) { self.toolkit()->end(ticket, outcome); })
      .def("declare",
           [](Self& self, ScopeId scope, double bytes, double flops) {
             Batch batch;
             batch.work.push_back({bytes, flops, scope});
             self.sink().write(batch);
           })
      .def("keep", &Self::keep)
      .def("stream_to", &Self::stream_to)
      .def("flush", &Self::flush, ReleaseGil())
      .def("kept", [](Self& self) { return py::bytes(self.kept()); })
      .def("note", [](Self& self, const std::string& kind,
                      const std::string& text) { self.sink().note(kind, text); })
      .def("notes",
           [](Self& self) {
             py::list notes;
             for (const std::string& note : self.sink().notes()) notes.append(py::bytes(note));
             return notes;
           })
      .def(
          "add_cubin",
          [](Self& self, const std::string& cubin) { write_cubin(self.sink(), cubin); },
          py::call_guard<py::gil_scoped_release>())
      .def("warn", [](Self& self, const std::string& code,
                      const std::string& message) { self.sink().warn(code, message); })
      .def("dropped", [](Self& self) { return self.sink().dropped(); })
      .def("notices", [](Self& self) { return self.sink().notices(); });
}

}  // namespace kernelprof
