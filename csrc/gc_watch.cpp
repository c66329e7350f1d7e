#include "gc_watch.hpp"

#include <optional>

namespace py = pybind11;

namespace ptiming {

GcWatch::GcWatch(const Clock& clock) : callbacks_(py::module_::import("gc").attr("callbacks")) {
  callback_ = py::cpp_function([&clock, totals = totals_, started = std::optional<Clock::Ticks>()](
                                   py::handle phase, py::handle /*info*/) mutable {
    if (PyUnicode_CompareWithASCIIString(phase.ptr(), "start") == 0) {
      started = clock.read();
    } else if (started) {
      totals->ticks += clock.read() - *started;
      ++totals->collections;
    }
  });
  callbacks_.append(callback_);
}

GcWatch::~GcWatch() {
  // By identity: list.remove would run other callbacks' __eq__, perhaps while an error unwinds.
  for (Py_ssize_t i = PyList_GET_SIZE(callbacks_.ptr()) - 1; i >= 0; --i) {
    if (PyList_GET_ITEM(callbacks_.ptr(), i) == callback_.ptr()) {
      PyList_SetSlice(callbacks_.ptr(), i, i + 1, nullptr);
    }
  }
}

}  // namespace ptiming
