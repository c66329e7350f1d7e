#pragma once

#include <optional>

#include "clock_probe.hpp"
#include "context.hpp"
#include "events.hpp"
#include "gate.hpp"
#include "kernels.hpp"
#include "l2_flush.hpp"

namespace ptiming::cuda {

// Owns all that ptiming keeps on one GPU. Each part is made on first use, and throws if it cannot
// be; the others go on working.
class Gpu {
 public:
  explicit Gpu(int index) : context_(index), events_(context_) {}

  [[nodiscard]] const Context& context() const noexcept { return context_; }
  EventPool& events() noexcept { return events_; }
  Gate& gate() { return gate_ ? *gate_ : gate_.emplace(kernels()); }
  ClockProbe& probe() { return probe_ ? *probe_ : probe_.emplace(kernels()); }
  L2Flush& flush() { return flush_ ? *flush_ : flush_.emplace(context_, kernels_if_possible()); }

  // Frees the parts now. A traceback can keep the object until any later moment, and freeing memory
  // in the middle of someone's capture would invalidate it.
  void close() noexcept {
    flush_.reset();
    probe_.reset();
    gate_.reset();
    kernels_.reset();
    events_.clear();
  }

 private:
  const Kernels& kernels() { return kernels_ ? *kernels_ : kernels_.emplace(context_); }

  const Kernels* kernels_if_possible() {
    try {
      return &kernels();
    } catch (const Error&) {
      return nullptr;
    }
  }

  // Each refers only to those before it.
  Context context_;
  EventPool events_;
  std::optional<Kernels> kernels_;
  std::optional<Gate> gate_;
  std::optional<ClockProbe> probe_;
  std::optional<L2Flush> flush_;
};

}  // namespace ptiming::cuda
