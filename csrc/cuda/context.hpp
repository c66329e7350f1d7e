#pragma once

#include "api.hpp"
#include "driver.hpp"
#include "error.hpp"

namespace ptiming::cuda {

// A share in a GPU's primary context, which is created if nobody has yet.
class Context {
 public:
  // Makes the context current for a scope. Never keep one across a call of the user's: selecting a
  // device there would replace the top of the thread's stack, and our pop would undo that.
  class Scope {
   public:
    explicit Scope(const Context& context);
    ~Scope();
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;

    const Api* operator->() const noexcept { return &api_; }

   private:
    const Api& api_;
    bool pushed_ = false;
  };

  explicit Context(int index);
  ~Context();
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;

  // As in `context.enter()->record_event(...)`.
  [[nodiscard]] Scope enter() const { return Scope(*this); }
  [[nodiscard]] ContextHandle handle() const noexcept { return handle_; }
  [[nodiscard]] int attribute(int which) const;

  // For destructors. After a fork or a failed kernel, and at exit, there is nothing left to free.
  template <typename... Parameters>
  void call_quietly(const Function<Parameters...>& function,
                    Parameters... arguments) const noexcept {
    try {
      const Scope scope(*this);
      function.unchecked(arguments...);
    } catch (...) {
      if (driver_if_started() != nullptr) {
        function.unchecked(arguments...);  // Most handles can be freed from any context.
      }
    }
  }

 private:
  Device device_;
  ContextHandle handle_ = nullptr;
};

// A handle that `create` makes from `arguments`, and that `destroy` frees with the object.
template <typename Handle>
class Owned {
 public:
  template <typename Create, typename... Arguments>
  Owned(const Context& context, const Function<Handle>& destroy, const Create& create,
        Arguments... arguments)
      : context_(context), destroy_(destroy) {
    const Context::Scope scope(context);
    create(&handle_, arguments...);
  }
  ~Owned() { context_.call_quietly(destroy_, handle_); }
  Owned(const Owned&) = delete;
  Owned& operator=(const Owned&) = delete;

  [[nodiscard]] Handle get() const noexcept { return handle_; }

 private:
  const Context& context_;
  const Function<Handle>& destroy_;
  Handle handle_{};
};

}  // namespace ptiming::cuda
