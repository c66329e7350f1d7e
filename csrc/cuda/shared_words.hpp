// What the host and the kernels tell each other. It includes nothing, since NVRTC has no headers.
#pragma once

namespace ptiming::cuda {

// Each hold of the gate has a ticket, larger than the last. So no word is ever reset, and a kernel
// that starts late cannot miss its release.
struct GateWords {
  long long released;
  long long timed_out;
};

struct ClockWords {
  long long cycles;
  long long ns;  // Zero if the probe failed.
};

}  // namespace ptiming::cuda
