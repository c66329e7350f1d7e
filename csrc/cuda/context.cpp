#include "context.hpp"

#include "devices.hpp"

namespace ptiming::cuda {

Context::Scope::Scope(const Context& context) : api_(driver()) {
  ContextHandle current = nullptr;
  api_.current_context(&current);
  if (current != context.handle_) {
    api_.push_context(context.handle_);
    pushed_ = true;
  }
}

Context::Scope::~Scope() {
  if (pushed_) {
    ContextHandle popped = nullptr;
    api_.pop_context.unchecked(&popped);
  }
}

Context::Context(int index) : device_(device_at(index)) {
  driver().retain_primary(&handle_, device_);
}

Context::~Context() {
  if (const Api* api = driver_if_started()) {
    api->release_primary.unchecked(device_);
  }
}

int Context::attribute(int which) const {
  int value = 0;
  driver().device_attribute(&value, which, device_);
  return value;
}

}  // namespace ptiming::cuda
