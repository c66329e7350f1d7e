// A NumPy allocator that keeps ptiming's arrays away from malloc.
//
// When glibc frees a large block it raises its mmap and trim thresholds for good, and a workload
// that faulted on every call stops doing so. Arrays mapped directly leave those thresholds alone.
#pragma once

#include <pybind11/pybind11.h>

namespace ptiming {

// The allocator, as the capsule that NumPy takes.
pybind11::capsule make_mapped_allocator();

// Installs an allocator for the current thread and context, and returns the previous one.
pybind11::object swap_array_allocator(const pybind11::capsule& allocator);

}  // namespace ptiming
