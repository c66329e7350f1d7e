// All that depends on the operating system. A port is one more os_*.cpp.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace ptiming::os {

// Running totals. Faults and switches cover the whole process, since work fans out to thread pools.
struct Counters {
  std::int64_t thread_cpu_ns = 0;
  std::int64_t process_cpu_ns = 0;
  std::int64_t minor_faults = 0;
  std::int64_t major_faults = 0;
  std::int64_t voluntary_switches = 0;
  std::int64_t involuntary_switches = 0;
  int cpu = 0;
};

Counters read_counters() noexcept;

// The fields of Sample that this machine really counts. Sandboxes answer zero for the others.
std::vector<std::string> working_counters();

// Whether the OS vouches that the x86 time-stamp counter is steady and agrees across cores.
bool trusts_cycle_counter();

// Zeroed memory that malloc never sees, or null.
void* map_pages(std::size_t bytes) noexcept;
void unmap_pages(void* pages, std::size_t bytes) noexcept;

}  // namespace ptiming::os
