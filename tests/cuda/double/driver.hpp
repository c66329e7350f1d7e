// What the two halves of the driver's double share. They are compiled against the real cuda.h.
#pragma once

#include <cuda.h>

#include <functional>

#include "machine.hpp"

namespace simulated {

using Body = std::function<CUresult()>;
using ContextBody = std::function<CUresult(CUctx_st&)>;

// Every entry point goes through one of these, which take time, count, and inject failures.
CUresult call(const Body& body);
// The body runs even if the call is made to fail: nobody could free its handle a second time.
CUresult call_to_free(const Body& body);
CUresult call_in_context(const ContextBody& body);

// Refuses a call that no capture allows, and invalidates the capture as the driver does.
CUresult guard_captures(CUctx_st& context);

}  // namespace simulated
