#pragma once

#include <atomic>
#include <chrono>
#include <cmath>
#include <cstdint>

#ifdef __x86_64__
#include <x86intrin.h>
#endif

namespace ptiming {

// The cycle counter where the OS trusts it, at half the cost of a read through the OS; the steady
// clock elsewhere.
class Clock {
 public:
  using Ticks = std::int64_t;

  // Calibrated on first use, in about 2 ms.
  static const Clock& instance();

  [[nodiscard]] Ticks read() const noexcept {
    return counts_cycles_ ? read_cycles() : read_steady();
  }
  [[nodiscard]] std::int64_t to_ns(Ticks span) const noexcept {
    return std::llround(static_cast<double>(span) * ns_per_tick_);
  }
  [[nodiscard]] std::int64_t since_origin_ns(Ticks time) const noexcept {
    return to_ns(time - origin_);
  }
  [[nodiscard]] std::int64_t now_ns() const noexcept { return since_origin_ns(read()); }

  [[nodiscard]] const char* name() const noexcept { return counts_cycles_ ? "tsc" : "steady"; }
  // The step in which readings advance, which can be many ticks.
  [[nodiscard]] double resolution_ns() const noexcept { return resolution_ns_; }
  // What a span with nothing in it reads.
  [[nodiscard]] double floor_ns() const noexcept { return floor_ns_; }

 private:
  Clock();

  static Ticks read_steady() noexcept {
    std::atomic_signal_fence(std::memory_order_seq_cst);
    const auto now = std::chrono::steady_clock::now().time_since_epoch();
    std::atomic_signal_fence(std::memory_order_seq_cst);
    return std::chrono::duration_cast<std::chrono::nanoseconds>(now).count();
  }

  static Ticks read_cycles() noexcept {
#ifdef __x86_64__
    // The first fence lets earlier work finish; the second keeps later work from starting.
    // CPUID would do both, but traps to the hypervisor.
    _mm_lfence();
    const auto cycles = __rdtsc();
    _mm_lfence();
    return static_cast<Ticks>(cycles);
#else
    return read_steady();
#endif
  }

  static double measure_ns_per_cycle();
  [[nodiscard]] Ticks measure_resolution() const;
  [[nodiscard]] double measure_floor() const;

  bool counts_cycles_;
  double ns_per_tick_;
  Ticks origin_;
  double resolution_ns_;
  double floor_ns_;
};

}  // namespace ptiming
