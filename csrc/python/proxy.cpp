// The callable that decorators return. It is written against the C API because a call through
// pybind11 costs more than the Python wrapper that it is meant to beat.

#include <Python.h>
#include <structmember.h>

#include <unordered_map>
#include <utility>

#include "nvtx_regions.h"
#include "profiler.h"
#include "python/bindings.h"
#include "python/task_scopes.h"

namespace kernelprof {
namespace {

struct Proxy {
  PyObject ob_base;
  vectorcallfunc vectorcall;
  PyObject* target;
  PyObject* decoration;
  uint32_t label;
  ScopeKind kind;
  bool always_intercepted;
};

/// The profile that decorated calls report to.
struct Active {
  std::shared_ptr<KernelProfiler> profiler;
  /// Makes and records the call in our place: (decoration, target, *args, **kwargs).
  py::object intercept;
  bool intercepts_all;
  /// How often each decorated kernel has been called, by label.
  std::unordered_map<uint32_t, uint64_t> calls = {};
};

/// Guarded by the GIL. Leaked, as it must not be destroyed after the interpreter.
auto& active = *new std::shared_ptr<Active>;
/// Is shown a few calls of each kernel, in the same way as `intercept`. Guarded and leaked alike.
auto& watcher = *new py::object;

PyObject* show(py::object to, const Proxy& self, PyObject* const* args, size_t flagged_count,
               PyObject* keywords) {
  const size_t positional = PyVectorcall_NARGS(flagged_count);
  std::vector<PyObject*> all{self.decoration, self.target};
  const size_t ours = all.size();
  all.insert(all.end(), args, args + positional + (keywords ? PyTuple_GET_SIZE(keywords) : 0));
  return PyObject_Vectorcall(to.ptr(), all.data(), ours + positional, keywords);
}

PyObject* call(PyObject* object, PyObject* const* args, size_t flagged_count, PyObject* keywords) {
  const auto& self = *reinterpret_cast<Proxy*>(object);
  if (!active) return PyObject_Vectorcall(self.target, args, flagged_count, keywords);

  const std::shared_ptr<Active> profile = active;  // another thread may stop it meanwhile
  try {
    if (watcher && self.kind == ScopeKind::kKernel) {
      // Showing only the 1st, 2nd, 4th call and so on costs a long run next to nothing.
      const uint64_t calls = ++profile->calls[self.label];
      if ((calls & (calls - 1)) == 0) {
        PyObject* ignored = show(watcher, self, args, flagged_count, keywords);
        if (!ignored) return nullptr;
        Py_DECREF(ignored);
      }
    }
    if (profile->intercepts_all || self.always_intercepted) {
      return show(profile->intercept, self, args, flagged_count, keywords);
    }
    const EntryPtr entry = enter_in_task(*profile->profiler, self.label, self.kind);
    PyObject* result = PyObject_Vectorcall(self.target, args, flagged_count, keywords);
    // In a child forked by the call, the profiler's locks may be held for ever.
    if (active == profile || !profile->profiler->forked()) profile->profiler->leave(*entry);
    return result;
  } catch (const std::bad_alloc&) {
    return PyErr_NoMemory();
  }
}

/// For regions, while another tool listens.
PyObject* call_in_range(PyObject* object, PyObject* const* args, size_t flagged_count,
                        PyObject* keywords) {
  nvtx_push(reinterpret_cast<Proxy*>(object)->label);
  PyObject* result = call(object, args, flagged_count, keywords);
  nvtx_pop();
  return result;
}

PyObject* allocate(PyTypeObject* type, const Proxy& like, PyObject* target) {
  auto* self = reinterpret_cast<Proxy*>(type->tp_alloc(type, 0));
  if (!self) return nullptr;
  self->vectorcall = like.kind == ScopeKind::kRegion && nvtx_has_listener() ? call_in_range : call;
  self->target = Py_NewRef(target);
  self->decoration = Py_NewRef(like.decoration);
  self->label = like.label;
  self->kind = like.kind;
  self->always_intercepted = like.always_intercepted;
  return &self->ob_base;
}

PyObject* create(PyTypeObject* type, PyObject* args, PyObject*) {
  Proxy given{};
  int always_intercepted = 0;
  if (!PyArg_ParseTuple(args, "OOIbp", &given.target, &given.decoration, &given.label, &given.kind,
                        &always_intercepted)) {
    return nullptr;
  }
  given.always_intercepted = always_intercepted;
  return allocate(type, given, given.target);
}

/// Another proxy with the same decoration, for a callable that came out of the target.
PyObject* derive(PyObject* self, PyObject* target) {
  if (!PyCallable_Check(target)) return Py_NewRef(target);
  return allocate(Py_TYPE(self), *reinterpret_cast<Proxy*>(self), target);
}

PyObject* subscript(PyObject* self, PyObject* key) {
  PyObject* launcher = PyObject_GetItem(reinterpret_cast<Proxy*>(self)->target, key);
  if (!launcher) return nullptr;
  PyObject* result = derive(self, launcher);
  Py_DECREF(launcher);
  return result;
}

// No tp_clear: a proxy is immutable, so a cycle through it has another member that breaks it.
int traverse(PyObject* object, visitproc visit, void* arg) {
  Py_VISIT(Py_TYPE(object));
  Py_VISIT(reinterpret_cast<Proxy*>(object)->target);
  Py_VISIT(reinterpret_cast<Proxy*>(object)->decoration);
  return 0;
}

void deallocate(PyObject* object) {
  PyTypeObject* type = Py_TYPE(object);
  PyObject_GC_UnTrack(object);
  Py_DECREF(reinterpret_cast<Proxy*>(object)->target);
  Py_DECREF(reinterpret_cast<Proxy*>(object)->decoration);
  type->tp_free(object);
  Py_DECREF(type);
}

/// Before Python 3.12, a subclass written in Python loses the fast call unless told otherwise.
PyObject* init_subclass(PyObject* subclass, PyObject*) {
  reinterpret_cast<PyTypeObject*>(subclass)->tp_flags |= Py_TPFLAGS_HAVE_VECTORCALL;
  Py_RETURN_NONE;
}

PyMemberDef members[] = {
    {"__vectorcalloffset__", T_PYSSIZET, offsetof(Proxy, vectorcall), READONLY, nullptr},
    {"__wrapped__", T_OBJECT_EX, offsetof(Proxy, target), READONLY, nullptr},
    {"_kp_decoration", T_OBJECT_EX, offsetof(Proxy, decoration), READONLY, nullptr},
    {}};

PyMethodDef methods[] = {{"_kp_derive", derive, METH_O, nullptr},
                         {"__init_subclass__", init_subclass, METH_NOARGS | METH_CLASS, nullptr},
                         {}};

PyType_Slot slots[] = {{Py_tp_new, reinterpret_cast<void*>(create)},
                       {Py_tp_dealloc, reinterpret_cast<void*>(deallocate)},
                       {Py_tp_traverse, reinterpret_cast<void*>(traverse)},
                       {Py_tp_call, reinterpret_cast<void*>(PyVectorcall_Call)},
                       {Py_mp_subscript, reinterpret_cast<void*>(subscript)},
                       {Py_tp_members, members},
                       {Py_tp_methods, methods},
                       {}};

PyType_Spec spec = {
    "kernelprof._core.Proxy", sizeof(Proxy), 0,
    Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_HAVE_VECTORCALL,
    slots};

}  // namespace

void bind_proxy(py::module_& module) {
  PyObject* type = PyType_FromSpec(&spec);
  if (!type) throw py::error_already_set();
  module.attr("Proxy") = py::reinterpret_steal<py::object>(type);

  module.def("activate", [](std::shared_ptr<KernelProfiler> profiler, py::object intercept,
                            bool intercepts_all) {
    active =
        std::make_shared<Active>(Active{std::move(profiler), std::move(intercept), intercepts_all});
    follow_tasks(true);
  });
  module.def("watch_calls",
             [](py::object function) { watcher = function.is_none() ? py::object() : function; });
  module.def("deactivate", [] {
    follow_tasks(false);
    std::exchange(active, nullptr);
  });
}

}  // namespace kernelprof
