// The shipped kernels' own source, run on the host against the virtual clock.
#include <algorithm>

#include "machine.hpp"

namespace {

using simulated::knob;
using simulated::Ns;

struct Index {
  unsigned x = 0;
};

Index gridDim, blockDim, blockIdx, threadIdx;
Ns device_ns = 0;  // Each look at a clock moves it.
Ns look_ns = 0;
unsigned sm = 0;

long long read_ns() {
  static const Ns& step = knob("timer_step_ns");
  device_ns += look_ns;
  return step == 0 ? 1 : device_ns / step * step;
}

long long read_cycles() {
  static const Ns& mhz = knob("sm_mhz");
  return device_ns * mhz / 1000;
}

unsigned read_sm() { return knob("probe_migrates") != 0 ? ++sm : sm; }

}  // namespace

#define __device__  // NOLINT(bugprone-reserved-identifier)
#define __global__  // NOLINT(bugprone-reserved-identifier)
#include "cuda/kernels.cu"

namespace simulated {
namespace {

Task gate(volatile ptiming::cuda::GateWords* words, long long ticket, long long timeout_ns) {
  ++knob("gates_launched");
  Task task;
  task.can_end = [=](Ns start) {
    return words->released >= ticket || (now() >= start + timeout_ns && knob("timer_step_ns") != 0);
  };
  task.run = [=](Ns start) {
    // It may have run out of time before the release that is seen now.
    const bool late = words->released >= ticket && now() >= start + timeout_ns;
    ptiming::cuda::GateWords seen{late ? ticket - 1 : words->released, words->timed_out};
    device_ns = start;
    look_ns = seen.released >= ticket ? 500 : timeout_ns / 1000;
    hold_stream(&seen, ticket, timeout_ns);
    words->timed_out = seen.timed_out;
    knob("gates_timed_out") += static_cast<int>(seen.timed_out == ticket);
    return seen.timed_out == ticket ? device_ns : std::max(device_ns, now() + 1'000);
  };
  return task;
}

Task probe(volatile ptiming::cuda::ClockWords* words, long long span_ns) {
  Task task;
  task.run = [=](Ns start) {
    device_ns = start;
    look_ns = std::max<Ns>(span_ns / 2000, 20);
    count_cycles(words, span_ns);
    return device_ns;
  };
  return task;
}

Task reader(unsigned long long* zeros, long long count, unsigned blocks, unsigned threads) {
  knob("bytes_read") += count * 8;
  Task task;
  task.run = [=](Ns start) {
    gridDim.x = blocks;
    blockDim.x = threads;
    for (blockIdx.x = 0; blockIdx.x < blocks; ++blockIdx.x) {
      for (threadIdx.x = 0; threadIdx.x < threads; ++threadIdx.x) {
        read_through(zeros, count);
      }
    }
    return start + 40'000;
  };
  return task;
}

}  // namespace

Task shipped_kernel(const std::string& name, unsigned blocks, unsigned threads, void** arguments) {
  void* memory = *static_cast<void**>(arguments[0]);
  const auto number = [&](int index) { return *static_cast<long long*>(arguments[index]); };
  Task task;
  if (name == "read_through") {
    task = reader(static_cast<unsigned long long*>(memory), number(1), blocks, threads);
  } else if (blocks * threads != 1) {
    violate(name + " is written for one thread");
  } else if (name == "hold_stream") {
    task = gate(static_cast<ptiming::cuda::GateWords*>(memory), number(1), number(2));
  } else {
    task = probe(static_cast<ptiming::cuda::ClockWords*>(memory), number(1));
  }
  task.memory = memory;
  return task;
}

}  // namespace simulated
