#include "kernels.hpp"

#include <string>

namespace ptiming::cuda {

const char* const kPtx =
#include "kernels.ptx.inc"
    ;

namespace {

void load_ptx(Module* module) {
  std::array<char, 1024> log{};
  std::array options{kJitErrorLog, kJitErrorLogBytes};
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the driver takes a number in a pointer's place.
  std::array<void*, 2> values{log.data(), reinterpret_cast<void*>(log.size() - 1)};
  try {
    driver().load(module, kPtx, options.size(), options.data(), values.data());
  } catch (const Error& error) {
    const std::string text = log.data();
    throw text.empty() ? error : Error(error.what() + (": " + text.substr(0, text.find('\n'))));
  }
}

}  // namespace

Kernels::Kernels(const Context& context)
    : context_(context), module_(context, driver().unload, load_ptx) {}

Kernel Kernels::find(const char* name) const {
  Kernel kernel = nullptr;
  context_.enter()->find_kernel(&kernel, module_.get(), name);
  return kernel;
}

}  // namespace ptiming::cuda
