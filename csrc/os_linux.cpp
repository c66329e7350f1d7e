#include "os.hpp"

#include <sched.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <chrono>
#include <ctime>
#include <fstream>
#include <thread>

namespace ptiming::os {
namespace {

constexpr std::int64_t kNsPerSecond = 1'000'000'000;

std::int64_t to_ns(const timeval& time) {
  return (time.tv_sec * kNsPerSecond) + (time.tv_usec * 1'000);
}

void cause_page_fault() {
  if (void* page = map_pages(1)) {
    *static_cast<volatile char*>(page) = 1;
    unmap_pages(page, 1);
  }
}

}  // namespace

Counters read_counters() noexcept {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  timespec thread_cpu{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &thread_cpu);

  Counters counters;
  counters.thread_cpu_ns = (thread_cpu.tv_sec * kNsPerSecond) + thread_cpu.tv_nsec;
  counters.process_cpu_ns = to_ns(usage.ru_utime) + to_ns(usage.ru_stime);
  counters.minor_faults = usage.ru_minflt;
  counters.major_faults = usage.ru_majflt;
  counters.voluntary_switches = usage.ru_nvcsw;
  counters.involuntary_switches = usage.ru_nivcsw;
  counters.cpu = sched_getcpu();
  return counters;
}

std::vector<std::string> working_counters() {
  // A successful call proves nothing under gVisor, so give each counter something to count.
  const Counters before = read_counters();
  cause_page_fault();
  std::this_thread::sleep_for(std::chrono::microseconds(100));
  const Counters after = read_counters();

  std::vector<std::string> names;
  if (after.thread_cpu_ns > before.thread_cpu_ns) {
    names.insert(names.end(), {"thread_cpu_ns", "process_cpu_ns"});
  }
  if (after.minor_faults > before.minor_faults) {
    names.insert(names.end(), {"minor_faults", "major_faults"});
  }
  if (after.voluntary_switches + after.involuntary_switches > 0) {
    names.insert(names.end(), {"voluntary_switches", "involuntary_switches"});
  }
  if (after.cpu >= 0) {
    names.insert(names.end(), {"first_cpu", "last_cpu"});
  }
  return names;
}

bool trusts_cycle_counter() {
  // The kernel watches the counter, and moves to another clock source when it misbehaves.
  std::ifstream file("/sys/devices/system/clocksource/clocksource0/current_clocksource");
  std::string source;
  file >> source;
  return source == "tsc";
}

void* map_pages(std::size_t bytes) noexcept {
  void* pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return pages == MAP_FAILED ? nullptr : pages;
}

void unmap_pages(void* pages, std::size_t bytes) noexcept { munmap(pages, bytes); }

}  // namespace ptiming::os
