#include "clock.hpp"

#include <algorithm>
#include <array>
#include <cstddef>
#include <limits>
#include <numeric>

#include "os.hpp"

namespace ptiming {
namespace {

using Spans = std::array<Clock::Ticks, 1024>;

void spin(std::size_t iterations) {
  for (volatile std::size_t i = 0; i < iterations; i = i + 1) {
  }
}

// Spans round ever longer spins, shortest first.
Spans sorted_spans(const Clock& clock, std::size_t longest_spin) {
  Spans spans{};
  for (std::size_t i = 0; i < spans.size(); ++i) {
    const std::size_t iterations = i * longest_spin / spans.size();
    const Clock::Ticks start = clock.read();
    spin(iterations);
    spans[i] = clock.read() - start;
  }
  std::sort(spans.begin(), spans.end());
  return spans;
}

}  // namespace

const Clock& Clock::instance() {
  static const Clock clock;
  return clock;
}

Clock::Clock()
    : counts_cycles_(os::trusts_cycle_counter()),
      ns_per_tick_(counts_cycles_ ? measure_ns_per_cycle() : 1.0),
      origin_(read()),
      resolution_ns_(static_cast<double>(measure_resolution()) * ns_per_tick_),
      floor_ns_(measure_floor() * ns_per_tick_) {}

double Clock::measure_ns_per_cycle() {
  struct Instant {
    Ticks cycles;
    Ticks ns;
  };
  // The tightest of several brackets is one that nothing interrupted.
  const auto read_both = [] {
    Instant best{};
    Ticks tightest = std::numeric_limits<Ticks>::max();
    for (int attempt = 0; attempt < 16; ++attempt) {
      const Ticks before = read_cycles();
      const Ticks ns = read_steady();
      const Ticks width = read_cycles() - before;
      if (width < tightest) {
        tightest = width;
        best = {before + (width / 2), ns};
      }
    }
    return best;
  };

  constexpr Ticks kSpanNs = 2'000'000;  // Brackets of 40 ns give the rate to 2 parts in 100,000.
  const Instant first = read_both();
  while (read_steady() - first.ns < kSpanNs) {
  }
  const Instant last = read_both();
  return static_cast<double>(last.ns - first.ns) / static_cast<double>(last.cycles - first.cycles);
}

Clock::Ticks Clock::measure_resolution() const {
  // The gaps between the values that spans can take. The shortest span would instead give the cost
  // of a read. The tails are too sparse to tell.
  const Spans spans = sorted_spans(*this, 256);
  Ticks step = 0;
  for (std::size_t i = spans.size() / 8; i < spans.size() / 2; ++i) {
    step = std::max(step, spans[i + 1] - spans[i]);
  }
  if (step > 0) {
    return step;
  }

  // So coarse that all spans read alike: wait for it to move.
  step = std::numeric_limits<Ticks>::max();
  for (int attempt = 0; attempt < 3; ++attempt) {
    const Ticks start = read();
    Ticks next = start;
    while (next == start) {
      next = read();
    }
    step = std::min(step, next - start);
  }
  return step;
}

double Clock::measure_floor() const {
  // A mean sees between the clock's steps, where a median cannot. Trimming drops interrupts.
  const Spans spans = sorted_spans(*this, 0);
  constexpr std::ptrdiff_t kKept = 1000;
  return std::accumulate(spans.begin(), spans.begin() + kKept, 0.0) / kKept;
}

}  // namespace ptiming
