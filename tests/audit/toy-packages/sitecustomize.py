"""On PYTHONPATH, it gives each child process a clock that moves only when `lab` says so."""

import gc
import time

import lab

for name in "time", "perf_counter", "monotonic", "process_time", "thread_time":
    setattr(time, name, lambda: lab.now_ns() * 1e-9)
    setattr(time, f"{name}_ns", lambda: lab.now_ns())
time.sleep = lab.sleep
gc.collect = lab.collect
