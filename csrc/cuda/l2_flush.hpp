#pragma once

#include <algorithm>
#include <cstddef>

#include "kernels.hpp"

namespace ptiming::cuda {

// Evicts everything from the L2 cache, by filling a buffer of twice its size.
class L2Flush {
 public:
  // `kernels` is null where the driver refuses them.
  L2Flush(const Context& context, const Kernels* kernels)
      : context_(context),
        kernels_(kernels),
        read_through_(kernels == nullptr ? nullptr : kernels->find("read_through")),
        grid_{kBlocksPerSm * static_cast<unsigned>(context.attribute(kSmCount)), kThreads},
        bytes_(2 * static_cast<std::size_t>(std::max(context.attribute(kL2Bytes), 8))),
        buffer_(context, driver().deallocate, driver().allocate, bytes_) {}

  void enqueue(Stream stream) const {
    context_.enter()->fill(buffer_.get(), 0, bytes_, stream);
    // The fill leaves the cache dirty, and the next kernel would pay for writing it back.
    if (kernels_ != nullptr) {
      kernels_->launch(read_through_, grid_, stream, buffer_.get(), bytes_ / sizeof(long long));
    }
  }

 private:
  static constexpr unsigned kBlocksPerSm = 8;
  static constexpr unsigned kThreads = 256;

  const Context& context_;
  const Kernels* kernels_;
  Kernel read_through_;
  Grid grid_;
  std::size_t bytes_;
  Owned<DevicePointer> buffer_;
};

}  // namespace ptiming::cuda
