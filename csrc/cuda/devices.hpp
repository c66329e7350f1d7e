// What the driver knows of its GPUs. Nothing here creates a context.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "api.hpp"

namespace ptiming::cuda {

struct Identity {
  std::string name;
  std::string uuid;  // 8-4-4-4-12 hex digits.
  std::string bus_id;
};

int device_count();
// As 12080 for CUDA 12.8.
int driver_version();
// Throws unless a GPU has this index.
Device device_at(int index);
Identity identify(int index);

// These three do not start the driver.

// The GPUs whose primary context is active. The CUDA runtime, and so torch, uses no other.
std::vector<int> started_devices();
// The GPU of the calling thread's context.
std::optional<int> current_device();
// Whether that context is a program's own, as PyCUDA's are.
bool in_foreign_context();

}  // namespace ptiming::cuda
