#include "events.hpp"

#include <cmath>
#include <iterator>

namespace ptiming::cuda {

EventPair::EventPair(EventPool& pool, Stream stream) : pool_(pool), stream_(stream) {
  auto& spare = pool.spare_;
  while (spare.size() < 2) {
    spare.emplace_back(context(), driver().destroy_event, driver().create_event, kTimedEvent);
  }
  events_.splice(events_.end(), spare, spare.begin(), std::next(spare.begin(), 2));
}

// They may still be pending. Recording an event again simply replaces what it waited for.
EventPair::~EventPair() { pool_.spare_.splice(pool_.spare_.begin(), events_); }

void EventPair::hold_back(const Context& other) const {
  if (const auto& make_wait = driver().make_context_wait) {
    stop();  // Borrowed: recording it again does not change what is waited for.
    const Context::Scope scope(context());
    make_wait->unchecked(other.handle(), events_.back().get());  // Without it, less is seen.
  }
}

void EventPair::start() const { context().enter()->record_event(events_.front().get(), stream_); }

void EventPair::stop() const { context().enter()->record_event(events_.back().get(), stream_); }

void EventPair::wait() const { context().enter()->synchronize_event(events_.back().get()); }

std::int64_t EventPair::elapsed_ns() const {
  float milliseconds = 0;
  context().enter()->elapsed_ms(&milliseconds, events_.front().get(), events_.back().get());
  return std::llround(static_cast<double>(milliseconds) * 1e6);
}

}  // namespace ptiming::cuda
