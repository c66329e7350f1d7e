#pragma once

#include <pybind11/pybind11.h>

#include <cstddef>
#include <cstdint>
#include <vector>

#include "clock.hpp"
#include "gc_watch.hpp"
#include "sample.hpp"

namespace ptiming {

// Times Python callables in the order that a plan gives. It decides nothing.
class Loop {
 public:
  // `arguments` is in vectorcall form: positional values, then one value for each of `keywords`.
  // `prepare`, unless None, runs untimed before each sample and returns that sample's arguments.
  // `synchronize`, unless None, waits for an accelerator before each reading of the clock.
  Loop(pybind11::tuple callables, pybind11::tuple arguments, pybind11::tuple keywords,
       pybind11::object prepare, pybind11::object synchronize);

  // Fills in samples until all are taken or the deadline has passed.
  void run(Sample* samples, std::size_t count, std::int64_t deadline_ns);

  // How many samples the last run finished. After an exception, the index of the one that raised.
  [[nodiscard]] std::size_t finished() const noexcept { return finished_; }

 private:
  void take(Sample& sample, const GcWatch& gc);
  void load_stack(const pybind11::tuple& arguments);
  void synchronize() const;

  const Clock& clock_ = Clock::instance();
  pybind11::tuple callables_;
  pybind11::tuple arguments_;
  pybind11::tuple keywords_;
  pybind11::object prepare_;
  pybind11::object synchronize_;
  std::vector<PyObject*> stack_;
  std::size_t finished_ = 0;
};

}  // namespace ptiming
