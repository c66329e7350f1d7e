// How tests steer and inspect the simulated machine, through ctypes.
#include "machine.hpp"

using namespace simulated;

extern "C" {

std::int64_t* double_knob(const char* name) { return &knob(name); }
const char* double_violations() { return violations().c_str(); }
int double_held_streams() { return held_streams(); }
int double_context_depth() { return static_cast<int>(context_stack().size()); }
Ns double_now() { return now(); }
void double_spend(Ns host_ns) { spend(host_ns); }

// As cuCtxCreate does.
void double_enter_foreign_context() {
  context_stack().push_back(new_context(0));
  context_stack().back()->users = 1;
}
}
