#include "loop.hpp"

#include <utility>

#include "os.hpp"

namespace py = pybind11;

namespace ptiming {
namespace {

void check_signals() {
  if (PyErr_CheckSignals() != 0) {
    throw py::error_already_set();
  }
}

// A call with all that can be looked up ahead of the timed span looked up.
class Call {
 public:
  // The first slot of `stack` is spare, which lets a bound method put `self` there and not copy.
  Call(py::handle callable, const std::vector<PyObject*>& stack, const py::tuple& keywords)
      : callable_(callable.ptr()),
        entry_(PyVectorcall_Function(callable_)),
        arguments_(stack.data() + 1),
        count_and_flag_((stack.size() - 1 - keywords.size()) | PY_VECTORCALL_ARGUMENTS_OFFSET),
        keywords_(keywords.empty() ? nullptr : keywords.ptr()),
        sees_signals_(PyFunction_Check(callable_)) {
    if (entry_ == nullptr) {
      entry_ = PyObject_Vectorcall;
    }
  }

  // Freeing a result is part of what a call costs, and lets the next one reuse its memory.
  void repeat(std::uint32_t calls) const {
    while (calls-- > 0) {
      PyObject* result = entry_(callable_, arguments_, count_and_flag_, keywords_);
      if (result == nullptr) {
        throw py::error_already_set();
      }
      Py_DECREF(result);
      if (!sees_signals_ && calls > 0) {
        check_signals();
      }
    }
  }

 private:
  PyObject* callable_;
  vectorcallfunc entry_;
  PyObject* const* arguments_;
  std::size_t count_and_flag_;
  PyObject* keywords_;
  bool sees_signals_;  // The interpreter looks for Ctrl-C on entering a function; C code may not.
};

void record_counters(Sample& sample, const os::Counters& before, const os::Counters& after) {
  const auto rise = [&](std::int64_t os::Counters::* counter) {
    return static_cast<std::uint32_t>(after.*counter - before.*counter);
  };
  sample.thread_cpu_ns = after.thread_cpu_ns - before.thread_cpu_ns;
  sample.process_cpu_ns = after.process_cpu_ns - before.process_cpu_ns;
  sample.minor_faults = rise(&os::Counters::minor_faults);
  sample.major_faults = rise(&os::Counters::major_faults);
  sample.voluntary_switches = rise(&os::Counters::voluntary_switches);
  sample.involuntary_switches = rise(&os::Counters::involuntary_switches);
  sample.first_cpu = static_cast<std::int16_t>(before.cpu);
  sample.last_cpu = static_cast<std::int16_t>(after.cpu);
}

}  // namespace

Loop::Loop(py::tuple callables, py::tuple arguments, py::tuple keywords, py::object prepare,
           py::object synchronize)
    : callables_(std::move(callables)),
      arguments_(std::move(arguments)),
      keywords_(std::move(keywords)),
      prepare_(std::move(prepare)),
      synchronize_(std::move(synchronize)) {}

void Loop::run(Sample* samples, std::size_t count, std::int64_t deadline_ns) {
  finished_ = 0;
  const GcWatch gc(clock_);
  for (; finished_ < count && clock_.now_ns() < deadline_ns; ++finished_) {
    check_signals();
    take(samples[finished_], gc);
  }
}

void Loop::take(Sample& sample, const GcWatch& gc) {
  const py::object callable = callables_[sample.side];
  // Held until the clock has stopped, so that freeing fresh arguments is not timed.
  const py::tuple arguments = prepare_.is_none() ? arguments_ : py::tuple(prepare_());
  load_stack(arguments);
  const Call call(callable, stack_, keywords_);
  const std::uint32_t calls = sample.calls;
  synchronize();

  const GcWatch::Totals gc_before = gc.totals();
  const os::Counters before = os::read_counters();
  const Clock::Ticks start = clock_.read();
  call.repeat(calls);
  synchronize();
  const Clock::Ticks stop = clock_.read();
  const os::Counters after = os::read_counters();
  const GcWatch::Totals gc_after = gc.totals();

  sample.start_ns = clock_.since_origin_ns(start);
  sample.elapsed_ns = clock_.to_ns(stop - start);
  sample.gc_ns = clock_.to_ns(gc_after.ticks - gc_before.ticks);
  sample.gc_collections = static_cast<std::uint32_t>(gc_after.collections - gc_before.collections);
  record_counters(sample, before, after);
}

void Loop::load_stack(const py::tuple& arguments) {
  if (arguments.size() < keywords_.size()) {
    throw py::value_error("there are fewer arguments than keywords");
  }
  stack_.assign(1, nullptr);
  for (const py::handle argument : arguments) {
    stack_.push_back(argument.ptr());
  }
}

void Loop::synchronize() const {
  if (!synchronize_.is_none()) {
    synchronize_();
  }
}

}  // namespace ptiming
