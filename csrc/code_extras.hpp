#pragma once

#include <pybind11/pybind11.h>

namespace ptiming {

// Exchanges the scratch space of each code object with that of its holder, a code object too.
//
// PEP 523 gives every code object one pointer under which frame evaluators keep their data. Dynamo
// keeps all its compiled entries there. What is parked in a holder is freed when the holder is.
void swap_code_extras(const pybind11::list& codes, const pybind11::list& holders);

}  // namespace ptiming
