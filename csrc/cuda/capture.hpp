// Asking is the one thing that is safe while a stream is captured into a graph. Waiting, allocating
// and loading can all invalidate the capture, so ask before any of them.
#pragma once

#include "context.hpp"

namespace ptiming::cuda {

inline bool is_capturing(const Context& context, Stream stream) {
  const Context::Scope api(context);
  int status = kNotCapturing;
  const Result result = api->capture_status.unchecked(stream, &status);
  if (result == kImplicitCapture) {  // The legacy stream's answer while a blocking one captures.
    return true;
  }
  api->capture_status.check(result);
  return status != kNotCapturing;  // An invalidated capture has not ended either.
}

inline constexpr const char* kCapturing =
    "the current stream is being captured into a CUDA graph, so its work does not run and cannot "
    "be timed; end the capture, and time the graph's replay";

inline void refuse_capture(const Context& context, Stream stream) {
  if (is_capturing(context, stream)) {
    throw Error(kCapturing);
  }
}

}  // namespace ptiming::cuda
