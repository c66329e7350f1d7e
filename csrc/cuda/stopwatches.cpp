#include "stopwatches.hpp"

#include <algorithm>
#include <utility>

namespace py = pybind11;

namespace ptiming::cuda {
namespace {

constexpr std::int64_t kDeliveryNs = 10'000;

}  // namespace

void CudaStopwatch::wait_without_gil() const {
  for (const Context& context : contexts_) {
    context.enter()->synchronize_context();
  }
}

void CudaStopwatch::settle() const {
  const py::gil_scoped_release unlocked;
  wait_without_gil();
}

void WallStopwatch::time(const Call& call, Sample& sample) const {
  const std::uint32_t calls = sample.calls;
  const Clock::Ticks start = clock_.read();
  call.repeat(calls);
  const Clock::Ticks enqueued = clock_.read();
  // The clock stops before the GIL comes back, which another thread can put off for milliseconds.
  const py::gil_scoped_release unlocked;
  wait_without_gil();
  const Clock::Ticks stop = clock_.read();

  sample.method = kWall;
  sample.start_ns = clock_.since_origin_ns(start);
  sample.elapsed_ns = clock_.to_ns(stop - start);
  sample.enqueue_ns = clock_.to_ns(enqueued - start);
}

EventStopwatch::EventStopwatch(const std::vector<int>& indices, Gpu& gpu, Stream stream,
                               std::vector<std::int64_t> timeouts_ns)
    : CudaStopwatch(indices), gpu_(gpu), stream_(stream), timeouts_ns_(std::move(timeouts_ns)) {}

void EventStopwatch::time(const Call& call, Sample& sample) const {
  const EventPair events(gpu_.events(), stream_);  // First: creating one may wait for the device.
  const std::int64_t timeout_ns = timeouts_ns_.at(sample.side);
  if (timeout_ns > 0) {
    const Gate::Hold hold(gpu_.gate());
    hold.block(stream_, timeout_ns);
    // Or work on other streams would be done before the start event.
    for (const Context& context : contexts()) {
      events.hold_back(context);
    }
    enqueue(call, events, sample);
    // The release is a mere store, and could reach the device before the last launch does.
    for (const std::int64_t end_ns = clock_.now_ns() + kDeliveryNs; clock_.now_ns() < end_ns;) {
    }
  } else {
    enqueue(call, events, sample);
  }

  sample.escaped_ns = wait_for_escaped_ns(events);
  sample.elapsed_ns = events.elapsed_ns();
  if (timeout_ns > 0) {
    sample.method = gpu_.gate().timed_out() ? kTimedOut : kGated;
  } else {
    sample.method = kUngated;
  }
}

void EventStopwatch::enqueue(const Call& call, const EventPair& events, Sample& sample) const {
  events.start();
  const Clock::Ticks start = clock_.read();
  call.repeat(sample.calls);
  const Clock::Ticks enqueued = clock_.read();
  events.stop();
  sample.start_ns = clock_.since_origin_ns(start);
  sample.enqueue_ns = clock_.to_ns(enqueued - start);
}

// How long other streams work on after the stop event.
std::int64_t EventStopwatch::wait_for_escaped_ns(const EventPair& events) const {
  const py::gil_scoped_release unlocked;
  events.wait();
  const Clock::Ticks stopped = clock_.read();
  wait_without_gil();
  const Clock::Ticks idle = clock_.read();
  wait_without_gil();  // With nothing left to wait for, this shows what the asking costs.
  const Clock::Ticks asking = clock_.read() - idle;
  return clock_.to_ns(std::max<Clock::Ticks>(idle - stopped - asking, 0));
}

}  // namespace ptiming::cuda
