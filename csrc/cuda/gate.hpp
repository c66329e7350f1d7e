#pragma once

#include <cstdint>

#include "kernels.hpp"
#include "shared_words.hpp"

namespace ptiming::cuda {

// Holds a stream while the host queues work behind it, so that the work then runs without gaps.
//
// It is a kernel that polls a word of the host's. cuStreamWaitValue32 would need no kernel, but has
// no timeout, and so hangs for good if the host waits for the stream.
class Gate {
 public:
  // Whatever it has blocked is released when it goes.
  class Hold {
   public:
    explicit Hold(Gate& gate) noexcept : gate_(gate) { ++gate_.ticket_; }
    // A plain store: a call into the driver could fail, or wait behind the gate.
    ~Hold() { gate_.words_->released = gate_.ticket_; }
    Hold(const Hold&) = delete;
    Hold& operator=(const Hold&) = delete;

    void block(Stream stream, std::int64_t timeout_ns) const {
      gate_.kernels_.launch(gate_.kernel_, Grid{}, stream, gate_.words_.on_device(), gate_.ticket_,
                            timeout_ns);
    }

   private:
    Gate& gate_;
  };

  explicit Gate(const Kernels& kernels)
      : kernels_(kernels), kernel_(kernels.find("hold_stream")), words_(kernels.context()) {}
  // After an exception, nobody has waited for the kernel that reads the words.
  ~Gate() { kernels_.context().call_quietly(synchronize_); }
  Gate(const Gate&) = delete;
  Gate& operator=(const Gate&) = delete;

  // Of the last hold, once the host has waited for its stream.
  [[nodiscard]] bool timed_out() const noexcept { return words_->timed_out == ticket_; }

 private:
  const Kernels& kernels_;
  const Function<>& synchronize_ = driver().synchronize_context;
  Kernel kernel_;
  Shared<GateWords> words_;
  long long ticket_ = 0;
};

}  // namespace ptiming::cuda
