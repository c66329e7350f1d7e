#pragma once

#include <pybind11/pybind11.h>

#include <utility>

#include "call.hpp"
#include "clock.hpp"
#include "sample.hpp"

namespace ptiming {

// How the loop times one sample. The whole span lies inside one virtual call.
class Stopwatch {
 public:
  virtual ~Stopwatch() = default;

  // Waits for work that is not the sample's.
  virtual void settle() const = 0;
  // Makes the sample's calls, and fills in its times.
  virtual void time(const Call& call, Sample& sample) const = 0;
};

class HostStopwatch final : public Stopwatch {
 public:
  // `synchronize`, unless None, waits for an accelerator before each reading of the clock.
  explicit HostStopwatch(pybind11::object synchronize) : synchronize_(std::move(synchronize)) {}

  void settle() const override {
    if (!synchronize_.is_none()) {
      synchronize_();
    }
  }

  void time(const Call& call, Sample& sample) const override {
    const std::uint32_t calls = sample.calls;
    const Clock::Ticks start = clock_.read();
    call.repeat(calls);
    settle();
    const Clock::Ticks stop = clock_.read();
    sample.start_ns = clock_.since_origin_ns(start);
    sample.elapsed_ns = clock_.to_ns(stop - start);
  }

 private:
  const Clock& clock_ = Clock::instance();
  pybind11::object synchronize_;
};

}  // namespace ptiming
