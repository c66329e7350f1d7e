#pragma once

#include <pybind11/pybind11.h>

#include <cstdint>
#include <memory>

#include "clock.hpp"

namespace ptiming {

// Counts and times Python's garbage collections for as long as it lives.
//
// It sits in gc.callbacks. Polling gc.get_stats() would allocate, and so set off between samples
// the very collections that belong to the user's calls.
class GcWatch {
 public:
  struct Totals {
    std::int64_t collections = 0;
    Clock::Ticks ticks = 0;
  };

  explicit GcWatch(const Clock& clock);
  ~GcWatch();
  GcWatch(const GcWatch&) = delete;
  GcWatch& operator=(const GcWatch&) = delete;

  [[nodiscard]] Totals totals() const noexcept { return *totals_; }

 private:
  // Shared, because a user's code may keep a copy of gc.callbacks.
  std::shared_ptr<Totals> totals_ = std::make_shared<Totals>();
  pybind11::list callbacks_;
  pybind11::object callback_;
};

}  // namespace ptiming
