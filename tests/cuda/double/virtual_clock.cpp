// Linked into the extension in place of std::chrono::steady_clock::now, by the linker's --wrap.
#include <chrono>

#include "machine.hpp"

using TimePoint = std::chrono::steady_clock::time_point;

TimePoint virtual_now() asm("__wrap__ZNSt6chrono3_V212steady_clock3nowEv");

TimePoint virtual_now() {
  simulated::spend(10);
  return TimePoint(std::chrono::nanoseconds(simulated::now()));
}
