// Loads libcuda.so.1 on first use, and never unloads it.
#pragma once

#include "api.hpp"

namespace ptiming::cuda {

// The driver, loaded and started if need be. Throws an Error that says why there is none.
const Api& driver();

// The driver if anyone in this process has started it, or null. Starting it would cost a second,
// and break CUDA in every child forked later.
const Api* driver_if_started() noexcept;

}  // namespace ptiming::cuda
