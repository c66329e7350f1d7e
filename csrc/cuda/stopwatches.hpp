// A sample is on one clock or the other. Events would add to the wall time, and a gate would keep
// the device from working while the host queues.
#pragma once

#include <cstdint>
#include <list>
#include <vector>

#include "../stopwatch.hpp"
#include "gpu.hpp"

namespace ptiming::cuda {

// Waits for every stream of some GPUs.
class CudaStopwatch : public Stopwatch {
 public:
  explicit CudaStopwatch(const std::vector<int>& indices)
      : contexts_(indices.begin(), indices.end()) {}

  void settle() const final;

 protected:
  [[nodiscard]] const std::list<Context>& contexts() const noexcept { return contexts_; }
  void wait_without_gil() const;

 private:
  std::list<Context> contexts_;
};

// The host's clock, from idle GPUs to idle GPUs.
class WallStopwatch final : public CudaStopwatch {
 public:
  using CudaStopwatch::CudaStopwatch;

  void time(const Call& call, Sample& sample) const override;

 private:
  const Clock& clock_ = Clock::instance();
};

// The device's clock, between two events on one stream.
class EventStopwatch final : public CudaStopwatch {
 public:
  // `timeouts_ns` has the gate's for each side, or zero for no gate.
  EventStopwatch(const std::vector<int>& indices, Gpu& gpu, Stream stream,
                 std::vector<std::int64_t> timeouts_ns);

  void time(const Call& call, Sample& sample) const override;

 private:
  void enqueue(const Call& call, const EventPair& events, Sample& sample) const;
  [[nodiscard]] std::int64_t wait_for_escaped_ns(const EventPair& events) const;

  const Clock& clock_ = Clock::instance();
  Gpu& gpu_;
  Stream stream_;
  std::vector<std::int64_t> timeouts_ns_;
};

}  // namespace ptiming::cuda
