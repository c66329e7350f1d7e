// Linked into the extension in place of std::chrono::steady_clock::now, by the linker's --wrap.
#include <algorithm>
#include <chrono>

#include "machine.hpp"

using TimePoint = std::chrono::steady_clock::time_point;

TimePoint virtual_now() asm("__wrap__ZNSt6chrono3_V212steady_clock3nowEv");

TimePoint virtual_now() {
  // The host spins on the clock before it opens a gate, which small steps make slow to simulate.
  static simulated::Ns last_ns = 0;
  static int in_a_row = 0;
  in_a_row = simulated::now() == last_ns ? std::min(in_a_row + 1, 2) : 0;
  simulated::spend(in_a_row == 2 && simulated::held_streams() > 0 ? 2'500 : 10);
  last_ns = simulated::now();
  return TimePoint(std::chrono::nanoseconds(simulated::now()));
}
