#include "error.hpp"

namespace ptiming::cuda {
namespace {

const char* known_cause(Result result) {
  switch (result) {
    case kOutOfMemory:
      return "the GPU is out of memory";
    case kNotInitialized:  // Of an initialised driver, or from cuInit itself.
      return "the driver will not start, most often because this process was forked after CUDA "
             "had started; start it with multiprocessing's \"spawn\" method";
    case kStubLibrary:
      return "libcuda.so.1 is the toolkit's stub and not a driver; take the stubs folder out of "
             "LD_LIBRARY_PATH";
    case kDeviceUnavailable:
      return "the GPU is busy: another process may hold it in exclusive mode";
    case kNoDevice:
      return "the NVIDIA driver sees no GPU; check CUDA_VISIBLE_DEVICES, and that a container was "
             "given one";
    case kInvalidPtx:
      return "the driver cannot compile ptiming's kernels for this GPU";
    case kNoJit:
      return "the driver's PTX compiler, libnvidia-ptxjitcompiler, is not installed";
    case kPtxTooNew:
      return "the NVIDIA driver is too old for ptiming's kernels, which need CUDA 12.0 (driver "
             "525)";
    case kJitDisabled:
      return "CUDA_DISABLE_PTX_JIT keeps the driver from compiling ptiming's kernels";
    case kIllegalAddress:
    case kLaunchTimeout:
    case kAssert:
    case kStackError:
    case kIllegalInstruction:
    case kMisalignedAddress:
    case kInvalidAddressSpace:
    case kInvalidPc:
    case kLaunchFailed:
      return "a kernel failed, and CUDA is unusable until the process restarts; run with "
             "CUDA_LAUNCH_BLOCKING=1 to find which";
    case kSystemNotReady:
      return "the GPUs are not ready; a machine with NVSwitches needs nvidia-fabricmanager to run, "
             "in the driver's version";
    case kDriverMismatch:
    case kCompatUnsupported:
      return "libcuda.so.1 does not match the kernel's NVIDIA driver; reboot after an upgrade, or "
             "remove a container's own copy";
    case kNotInCapture:
    case kCaptureInvalidated:
    case kImplicitCapture:
      return "a stream is being captured into a CUDA graph, and nothing can be timed until that "
             "ends";
    default:
      return nullptr;
  }
}

// A stub answers these too with an error.
std::string ask(const Function<Result, const char**>& lookup, Result result) {
  const char* text = nullptr;
  const bool answered = lookup.unchecked(result, &text) == kSuccess && text != nullptr;
  return answered ? text : "error " + std::to_string(result);
}

}  // namespace

std::string explain(const Api& api, Result result, const char* function) {
  const char* cause = known_cause(result);
  const std::string lead =
      cause != nullptr ? cause : "the CUDA driver failed: " + ask(api.error_text, result);
  return lead + " (" + ask(api.error_name, result) + " from " + function + ")";
}

}  // namespace ptiming::cuda
