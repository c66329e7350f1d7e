#include "code_extras.hpp"

#include <algorithm>
#include <cstddef>
#include <utility>

namespace py = pybind11;

namespace ptiming {
namespace {

bool holds_only_code(const py::list& objects) {
  return std::all_of(objects.begin(), objects.end(),
                     [](py::handle object) { return PyCode_Check(object.ptr()); });
}

void*& extra_of(py::handle code) { return reinterpret_cast<PyCodeObject*>(code.ptr())->co_extra; }

}  // namespace

void swap_code_extras(const py::list& codes, const py::list& holders) {
  // Checked first, so that it is all or nothing.
  if (codes.size() != holders.size() || !holds_only_code(codes) || !holds_only_code(holders)) {
    throw py::type_error("expected two equally long lists of code objects");
  }
  for (std::size_t i = 0; i < codes.size(); ++i) {
    std::swap(extra_of(codes[i]), extra_of(holders[i]));
  }
}

}  // namespace ptiming
