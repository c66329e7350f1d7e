#pragma once

#include <cstdint>

namespace ptiming {

// How a sample was timed: Method in ptiming/data/samples.py.
constexpr std::uint8_t kWall = 0;
constexpr std::uint8_t kGated = 1;
constexpr std::uint8_t kUngated = 2;
constexpr std::uint8_t kTimedOut = 3;

// One row of SAMPLE in ptiming/data/samples.py; the binding refuses an array of any other layout.
struct Sample {
  // The plan, which the caller writes.
  std::uint32_t calls;
  std::uint16_t side;
  std::uint8_t role;

  // What the loop saw.
  std::uint8_t method;
  std::int64_t start_ns;
  std::int64_t elapsed_ns;
  std::int64_t enqueue_ns;
  std::int64_t escaped_ns;
  std::int64_t thread_cpu_ns;
  std::int64_t process_cpu_ns;
  std::int64_t gc_ns;
  std::uint32_t gc_collections;
  std::uint32_t minor_faults;
  std::uint32_t major_faults;
  std::uint32_t voluntary_switches;
  std::uint32_t involuntary_switches;
  std::int16_t first_cpu;
  std::int16_t last_cpu;
};

}  // namespace ptiming
