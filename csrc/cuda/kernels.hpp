#pragma once

#include <array>
#include <cstddef>
#include <new>

#include "context.hpp"

namespace ptiming::cuda {

// The text of kernels.cu as PTX, which the driver compiles for whichever GPU it has.
extern const char* const kPtx;

struct Grid {
  unsigned blocks = 1;
  unsigned threads = 1;
};

class Kernels {
 public:
  explicit Kernels(const Context& context);

  [[nodiscard]] const Context& context() const noexcept { return context_; }
  [[nodiscard]] Kernel find(const char* name) const;

  template <typename... Arguments>
  void launch(Kernel kernel, Grid grid, Stream stream, Arguments... arguments) const {
    static_assert(((sizeof(Arguments) == 8) && ...), "each parameter of a kernel has 64 bits");
    std::array<void*, sizeof...(Arguments)> addresses{&arguments...};
    context_.enter()->launch(kernel, grid.blocks, 1, 1, grid.threads, 1, 1, 0, stream,
                             addresses.data(), nullptr);
  }

 private:
  const Context& context_;
  Owned<Module> module_;
};

// Host memory that a running kernel sees too.
template <typename Words>
class Shared {
 public:
  explicit Shared(const Context& context)
      : memory_(context, driver().deallocate_host, driver().allocate_host, sizeof(Words),
                kMappedToDevice),
        words_(new (memory_.get()) Words{}) {
    context.enter()->map_host(&on_device_, memory_.get(), 0);
  }

  volatile Words* operator->() const noexcept { return words_; }
  [[nodiscard]] DevicePointer on_device() const noexcept { return on_device_; }

 private:
  Owned<void*> memory_;
  Words* words_;
  DevicePointer on_device_ = 0;
};

}  // namespace ptiming::cuda
