// A context variable holds each task's last entry. Launches must find it without the GIL, which
// frameworks release around CUDA calls, so it is looked up as the garbage collector would: that
// changes no reference count, and only this thread can change the context that it is in.

#include "python/task_scopes.h"

#include <array>
#include <new>

#include "python/bindings.h"

namespace kernelprof {
namespace {

/// The value of the variable.
struct Cell {
  PyObject ob_base;
  /// Of the program's own profile, and of the run that pauses for it.
  std::array<EntryPtr, 2> entries;
};

PyTypeObject* cell_type = nullptr;
PyObject* variable = nullptr;

struct Found {
  Cell* cell = nullptr;
  /// Whether a copy of the context has it too.
  bool shared = false;
};

/// A context keeps its variables in an immutable tree, which its copies share.
bool is_of_the_tree(PyObject* object) {
  const PyTypeObject* type = Py_TYPE(object);
  const char* name = type->tp_name;
  return !(type->tp_flags & Py_TPFLAGS_HEAPTYPE) && name[0] == 'h' && name[1] == 'a' &&
         name[2] == 'm' && name[3] == 't';
}

int visit(PyObject* object, void* result) {
  auto& found = *static_cast<Found*>(result);
  if (Py_IS_TYPE(object, cell_type)) {
    found.cell = reinterpret_cast<Cell*>(object);
  } else if (!is_of_the_tree(object) || !Py_TYPE(object)->tp_traverse(object, visit, result)) {
    return 0;
  }
  found.shared |= Py_REFCNT(object) > 1;
  return 1;
}

Found find(const PyThreadState* thread) {
  Found found;
  if (thread && thread->context) PyContext_Type.tp_traverse(thread->context, visit, &found);
  return found;
}

const EntryPtr* last_entry(bool of_the_run) {
  const Cell* cell = find(PyGILState_GetThisThreadState()).cell;
  return cell ? &cell->entries[of_the_run] : nullptr;
}

/// One that is this context's alone. Setting the variable takes as long as all the rest of a
/// decorated call, so it is done only when the context has been copied since the last time.
Cell& own_cell() {
  const Found found = find(PyThreadState_Get());
  if (found.cell && !found.shared) return *found.cell;
  Cell* cell = PyObject_New(Cell, cell_type);
  if (!cell) throw std::bad_alloc();
  new (&cell->entries) decltype(cell->entries)();
  if (found.cell) cell->entries = found.cell->entries;
  PyObject* token = PyContextVar_Set(variable, &cell->ob_base);
  Py_DECREF(cell);
  if (!token) throw std::bad_alloc();
  Py_DECREF(token);
  Cell* const now = find(PyThreadState_Get()).cell;  // a finaliser may have set another
  return now ? *now : *cell;
}

void deallocate(PyObject* object) {
  PyTypeObject* type = Py_TYPE(object);
  std::destroy_at(&reinterpret_cast<Cell*>(object)->entries);
  PyObject_Free(object);
  Py_DECREF(type);
}

/// Programs copy and pickle their contexts' values, and a scope means nothing elsewhere.
PyObject* reduce(PyObject*, PyObject*) { return Py_BuildValue("O()", &PyTuple_Type); }

PyMethodDef methods[] = {{"__reduce__", reduce, METH_NOARGS, nullptr}, {}};
PyType_Slot slots[] = {
    {Py_tp_dealloc, reinterpret_cast<void*>(deallocate)}, {Py_tp_methods, methods}, {}};
PyType_Spec spec = {"kernelprof._core.Scopes", sizeof(Cell), 0,
                    Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};

}  // namespace

EntryPtr enter_in_task(KernelProfiler& profiler, uint32_t label, ScopeKind kind) {
  EntryPtr& last = own_cell().entries[profiler.is_the_runs()];
  return last = profiler.enter(label, kind, last);
}

void follow_tasks(bool follows) { find_tasks_entry = follows ? last_entry : nullptr; }

uintptr_t task_id() {
  if (!PyThreadState_Get()->context) py::reinterpret_steal<py::object>(PyContext_CopyCurrent());
  return reinterpret_cast<uintptr_t>(PyThreadState_Get()->context);
}

void bind_task_scopes(py::module_& module) {
  cell_type = reinterpret_cast<PyTypeObject*>(PyType_FromSpec(&spec));
  variable = cell_type ? PyContextVar_New("kernelprof", nullptr) : nullptr;
  if (!variable) throw py::error_already_set();
  module.def("task_id", &task_id);
}

}  // namespace kernelprof
