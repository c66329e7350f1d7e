// The part of the CUDA driver's interface that we use, declared here so that a build needs no
// toolkit. A test holds each prototype, and each constant that a comment names, against cuda.h.
#pragma once

#include <array>
#include <cstddef>
#include <initializer_list>
#include <optional>

struct CUctx_st;
struct CUevent_st;
struct CUfunc_st;
struct CUmod_st;
struct CUstream_st;

namespace ptiming::cuda {

using Result = int;
using Device = int;
using DevicePointer = unsigned long long;
using ContextHandle = CUctx_st*;
using Event = CUevent_st*;
using Kernel = CUfunc_st*;
using Module = CUmod_st*;
using Stream = CUstream_st*;
using Uuid = std::array<unsigned char, 16>;

constexpr Result kSuccess = 0;                // CUDA_SUCCESS
constexpr Result kOutOfMemory = 2;            // CUDA_ERROR_OUT_OF_MEMORY
constexpr Result kNotInitialized = 3;         // CUDA_ERROR_NOT_INITIALIZED
constexpr Result kStubLibrary = 34;           // CUDA_ERROR_STUB_LIBRARY
constexpr Result kDeviceUnavailable = 46;     // CUDA_ERROR_DEVICE_UNAVAILABLE
constexpr Result kNoDevice = 100;             // CUDA_ERROR_NO_DEVICE
constexpr Result kInvalidPtx = 218;           // CUDA_ERROR_INVALID_PTX
constexpr Result kNoJit = 221;                // CUDA_ERROR_JIT_COMPILER_NOT_FOUND
constexpr Result kPtxTooNew = 222;            // CUDA_ERROR_UNSUPPORTED_PTX_VERSION
constexpr Result kJitDisabled = 223;          // CUDA_ERROR_JIT_COMPILATION_DISABLED
constexpr Result kIllegalAddress = 700;       // CUDA_ERROR_ILLEGAL_ADDRESS
constexpr Result kLaunchTimeout = 702;        // CUDA_ERROR_LAUNCH_TIMEOUT
constexpr Result kAssert = 710;               // CUDA_ERROR_ASSERT
constexpr Result kStackError = 714;           // CUDA_ERROR_HARDWARE_STACK_ERROR
constexpr Result kIllegalInstruction = 715;   // CUDA_ERROR_ILLEGAL_INSTRUCTION
constexpr Result kMisalignedAddress = 716;    // CUDA_ERROR_MISALIGNED_ADDRESS
constexpr Result kInvalidAddressSpace = 717;  // CUDA_ERROR_INVALID_ADDRESS_SPACE
constexpr Result kInvalidPc = 718;            // CUDA_ERROR_INVALID_PC
constexpr Result kLaunchFailed = 719;         // CUDA_ERROR_LAUNCH_FAILED
constexpr Result kSystemNotReady = 802;       // CUDA_ERROR_SYSTEM_NOT_READY
constexpr Result kDriverMismatch = 803;       // CUDA_ERROR_SYSTEM_DRIVER_MISMATCH
constexpr Result kCompatUnsupported = 804;    // CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE
constexpr Result kNotInCapture = 900;         // CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED
constexpr Result kCaptureInvalidated = 901;   // CUDA_ERROR_STREAM_CAPTURE_INVALIDATED
constexpr Result kImplicitCapture = 906;      // CUDA_ERROR_STREAM_CAPTURE_IMPLICIT

constexpr int kSmCount = 16;             // CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT
constexpr int kL2Bytes = 38;             // CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE
constexpr int kNotCapturing = 0;         // CU_STREAM_CAPTURE_STATUS_NONE
constexpr int kJitErrorLog = 5;          // CU_JIT_ERROR_LOG_BUFFER
constexpr int kJitErrorLogBytes = 6;     // CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES
constexpr unsigned kTimedEvent = 0;      // CU_EVENT_DEFAULT
constexpr unsigned kNonBlocking = 1;     // CU_STREAM_NON_BLOCKING
constexpr unsigned kMappedToDevice = 2;  // CU_MEMHOSTALLOC_DEVICEMAP

// The first of `names` that the library exports. Throws if there is none.
void* find_symbol(void* library, std::initializer_list<const char*> names);
bool exports(void* library, const char* name);
[[noreturn]] void throw_error(Result result, const char* function);

template <typename... Parameters>
class Function {
 public:
  template <typename... Names>
  Function(void* library, const char* name, Names... older)
      : name_(name), pointer_(reinterpret_cast<Pointer>(find_symbol(library, {name, older...}))) {}

  void operator()(Parameters... arguments) const { check(pointer_(arguments...)); }

  // NOLINTNEXTLINE(modernize-use-nodiscard): a destructor has no use for the result.
  Result unchecked(Parameters... arguments) const noexcept { return pointer_(arguments...); }

  void check(Result result) const {
    if (result != kSuccess) {
      throw_error(result, name_);
    }
  }

 private:
  using Pointer = Result (*)(Parameters...);

  const char* name_;
  Pointer pointer_;
};

// Empty where the driver is too old for it.
template <typename... Parameters>
struct Optional : std::optional<Function<Parameters...>> {
  Optional(void* library, const char* name) {
    if (exports(library, name)) {
      this->emplace(library, name);
    }
  }
};

// Exact export names. Without its suffix, a name can be an older function with other parameters;
// and cuGetProcAddress answers the same name with other parameters in other versions.
struct Api {
  void* library;

  Function<unsigned> init{library, "cuInit"};
  Function<int*> driver_version{library, "cuDriverGetVersion"};
  Function<Result, const char**> error_name{library, "cuGetErrorName"};
  Function<Result, const char**> error_text{library, "cuGetErrorString"};

  Function<int*> device_count{library, "cuDeviceGetCount"};
  Function<Device*, int> device_at{library, "cuDeviceGet"};
  Function<char*, int, Device> device_name{library, "cuDeviceGetName"};
  Function<Uuid*, Device> device_uuid{library, "cuDeviceGetUuid_v2"};
  Function<char*, int, Device> device_bus_id{library, "cuDeviceGetPCIBusId"};
  Function<int*, int, Device> device_attribute{library, "cuDeviceGetAttribute"};

  Function<Device, unsigned*, int*> primary_state{library, "cuDevicePrimaryCtxGetState"};
  Function<ContextHandle*, Device> retain_primary{library, "cuDevicePrimaryCtxRetain"};
  Function<Device> release_primary{library, "cuDevicePrimaryCtxRelease_v2"};
  Function<ContextHandle*> current_context{library, "cuCtxGetCurrent"};
  Function<Device*> current_device{library, "cuCtxGetDevice"};
  Function<ContextHandle> push_context{library, "cuCtxPushCurrent_v2"};
  Function<ContextHandle*> pop_context{library, "cuCtxPopCurrent_v2"};
  Function<> synchronize_context{library, "cuCtxSynchronize"};
  Optional<ContextHandle, Event> make_context_wait{library, "cuCtxWaitEvent"};

  Function<Stream*, unsigned> create_stream{library, "cuStreamCreate"};
  Function<Stream> destroy_stream{library, "cuStreamDestroy_v2"};
  Function<Stream> synchronize_stream{library, "cuStreamSynchronize"};
  Function<Stream, int*> capture_status{library, "cuStreamIsCapturing"};

  Function<Event*, unsigned> create_event{library, "cuEventCreate"};
  Function<Event> destroy_event{library, "cuEventDestroy_v2"};
  Function<Event, Stream> record_event{library, "cuEventRecord"};
  Function<Event> synchronize_event{library, "cuEventSynchronize"};
  Function<float*, Event, Event> elapsed_ms{library, "cuEventElapsedTime_v2", "cuEventElapsedTime"};

  Function<DevicePointer*, std::size_t> allocate{library, "cuMemAlloc_v2"};
  Function<DevicePointer> deallocate{library, "cuMemFree_v2"};
  Function<DevicePointer, unsigned char, std::size_t, Stream> fill{library, "cuMemsetD8Async"};
  Function<void**, std::size_t, unsigned> allocate_host{library, "cuMemHostAlloc"};
  Function<void*> deallocate_host{library, "cuMemFreeHost"};
  Function<DevicePointer*, void*, unsigned> map_host{library, "cuMemHostGetDevicePointer_v2"};

  Function<Module*, const void*, unsigned, int*, void**> load{library, "cuModuleLoadDataEx"};
  Function<Module> unload{library, "cuModuleUnload"};
  Function<Kernel*, Module, const char*> find_kernel{library, "cuModuleGetFunction"};
  Function<Kernel, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, Stream,
           void**, void**>
      launch{library, "cuLaunchKernel"};
};

}  // namespace ptiming::cuda
