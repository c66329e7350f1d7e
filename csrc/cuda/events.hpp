#pragma once

#include <cstdint>
#include <list>

#include "context.hpp"

namespace ptiming::cuda {

// Creating an event costs more than recording it, so events are lent and come back.
class EventPool {
 public:
  explicit EventPool(const Context& context) : context_(context) {}

  void clear() noexcept { spare_.clear(); }

 private:
  friend class EventPair;

  const Context& context_;
  std::list<Owned<Event>> spare_;  // Splicing moves them without allocating.
};

// Two events of a pool, round a span of one stream.
class EventPair {
 public:
  EventPair(EventPool& pool, Stream stream);
  ~EventPair();
  EventPair(const EventPair&) = delete;
  EventPair& operator=(const EventPair&) = delete;

  [[nodiscard]] const Context& context() const noexcept { return pool_.context_; }
  [[nodiscard]] Stream stream() const noexcept { return stream_; }

  // Makes all later work of a context wait until the stream has come this far, if the driver can.
  void hold_back(const Context& other) const;
  void start() const;
  void stop() const;
  void wait() const;
  // Only after wait(): on its own, the driver's answer need not show that the work has failed.
  [[nodiscard]] std::int64_t elapsed_ns() const;

 private:
  EventPool& pool_;
  Stream stream_;
  std::list<Owned<Event>> events_;
};

}  // namespace ptiming::cuda
