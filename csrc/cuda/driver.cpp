#include "driver.hpp"

#include <atomic>
#include <string>

#include "error.hpp"

#if __has_include(<dlfcn.h>)
#include <dlfcn.h>
#include <pthread.h>
#endif

namespace ptiming::cuda {
namespace {

std::atomic<const Api*> bound{nullptr};
std::atomic<bool> started{false};
std::atomic<bool> forked{false};

#if __has_include(<dlfcn.h>)

constexpr const char* kLibrary = "libcuda.so.1";

void* open_library() {
  void* library = dlopen(kLibrary, RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    throw Error(std::string("there is no NVIDIA driver (") + dlerror() + ")");
  }
  return library;
}

void* library_if_loaded() { return dlopen(kLibrary, RTLD_NOW | RTLD_LOCAL | RTLD_NOLOAD); }

void* symbol(void* library, const char* name) { return dlsym(library, name); }

void watch_for_forks() {
  pthread_atfork(nullptr, nullptr, [] { forked = true; });
}

#else

void* open_library() { throw Error("ptiming cannot load the NVIDIA driver on this system"); }
void* library_if_loaded() { return nullptr; }
void* symbol(void* /*library*/, const char* /*name*/) { return nullptr; }
void watch_for_forks() {}

#endif

const Api& bind(void* library) {
  static const Api api{library};
  bound = &api;
  return api;
}

void mark_started() {
  if (!started.exchange(true)) {
    watch_for_forks();
  }
}

}  // namespace

void* find_symbol(void* library, std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (void* address = symbol(library, name)) {
      return address;
    }
  }
  throw Error(std::string("the NVIDIA driver is too old: it lacks ") + *names.begin() +
              ", and ptiming needs CUDA 12.0 (driver 525)");
}

bool exports(void* library, const char* name) { return symbol(library, name) != nullptr; }

void throw_error(Result result, const char* function) {
  throw Error(explain(*bound, result, function));
}

const Api& driver() {
  if (forked) {
    throw Error(
        "this process was forked after CUDA had started, and CUDA does not survive a fork; start "
        "it with multiprocessing's \"spawn\" method");
  }
  if (!started) {
    bind(open_library()).init(0);
    mark_started();
  }
  return *bound;
}

const Api* driver_if_started() noexcept {
  if (started) {
    return forked ? nullptr : bound.load();
  }
  try {
    void* library = library_if_loaded();
    int count = 0;  // Like every call, this one fails until someone has called cuInit.
    if (library == nullptr || bind(library).device_count.unchecked(&count) != kSuccess) {
      return nullptr;
    }
  } catch (...) {  // Too old. Whoever asks for it by driver() hears why.
    return nullptr;
  }
  mark_started();
  return bound;
}

}  // namespace ptiming::cuda
