#pragma once

#include <pybind11/pybind11.h>

namespace ptiming::cuda {

// Loads nothing of CUDA's. Stopwatch must have been bound already.
void bind(pybind11::module_& module);

}  // namespace ptiming::cuda
