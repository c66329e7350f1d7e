// Shipped as the PTX in kernels.ptx.inc: after a change, run `make ptx`.
#include "shared_words.hpp"

// The tests compile the kernels for the host too, with these three of their own.
#ifdef __CUDACC__

__device__ long long read_ns() {
  long long ns;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(ns));
  return ns;
}

__device__ long long read_cycles() { return clock64(); }

__device__ unsigned read_sm() {
  unsigned sm;
  asm volatile("mov.u32 %0, %%smid;" : "=r"(sm));
  return sm;
}

#endif

namespace {

// PTX does not promise that %globaltimer runs, so cycles end every wait as well.
class Deadline {
 public:
  __device__ explicit Deadline(long long ns) : ns_(ns) {}

  [[nodiscard]] __device__ bool has_passed() const {
    return read_ns() - start_ns_ >= ns_ || read_cycles() - start_cycles_ >= ns_ * kMostCyclesPerNs;
  }

 private:
  static constexpr long long kMostCyclesPerNs = 4;

  long long ns_;
  long long start_ns_ = read_ns();
  long long start_cycles_ = read_cycles();
};

// The timer's first value that is at least `ns`, or zero.
__device__ long long await_timer(long long ns, const Deadline& deadline) {
  while (true) {
    if (const long long now = read_ns(); now >= ns) {
      return now;
    }
    if (deadline.has_passed()) {
      return 0;
    }
  }
}

}  // namespace

// One thread, which holds its stream until the host releases the ticket or the time is up.
extern "C" __global__ void hold_stream(volatile ptiming::cuda::GateWords* words, long long ticket,
                                       long long timeout_ns) {
  const Deadline deadline(timeout_ns);
  while (words->released < ticket) {
    if (deadline.has_passed()) {
      words->timed_out = ticket;
      return;
    }
  }
}

// One thread, which counts cycles from one step of the timer to another. Between steps, a timer
// that moves only once a microsecond would be off by that much.
extern "C" __global__ void count_cycles(volatile ptiming::cuda::ClockWords* words,
                                        long long span_ns) {
  constexpr long long kLongestStepNs = 1000000;
  const Deadline deadline(span_ns + (2 * kLongestStepNs));
  const unsigned sm = read_sm();
  const long long first_ns = await_timer(read_ns() + 1, deadline);
  const long long first_cycles = read_cycles();
  const long long last_ns = await_timer(first_ns + span_ns, deadline);
  words->cycles = read_cycles() - first_cycles;
  // Each SM has its own counter, and a preempted thread may resume on another.
  words->ns = first_ns != 0 && last_ns != 0 && read_sm() == sm ? last_ns - first_ns : 0;
}

// Reads a buffer of zeros through the L2 cache. The store keeps the loads from being dropped.
extern "C" __global__ void read_through(unsigned long long* zeros, long long count) {
  const long long stride = static_cast<long long>(gridDim.x) * blockDim.x;
  unsigned long long any = 0;
  for (long long i = (blockIdx.x * blockDim.x) + threadIdx.x; i < count; i += stride) {
    any |= zeros[i];
  }
  if (any != 0) {
    zeros[0] = 0;
  }
}
