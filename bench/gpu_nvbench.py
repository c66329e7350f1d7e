"""RMS error of a kernel's speedup against itself, beside NVBench (`pip install cuda-bench`)."""

import json
import math
import statistics
import tempfile
from pathlib import Path

import torch

import ptiming
from bench.gpu import RUNS, addition, product
from bench.tables import header, row

SECONDS = 0.5


def cold_means(nvbench, calls):
    """It runs once in a process, so all its runs come together, and before ours."""
    for index, call in enumerate(calls):

        def benchmark(state, call=call):
            with torch.cuda.stream(torch.cuda.ExternalStream(state.get_stream().addressof())):
                state.exec(lambda launch: call(), batched=False)

        nvbench.register(benchmark).set_name(str(index)).set_timeout(SECONDS / 2)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "nvbench.json")
        nvbench.run_all_benchmarks(["nvbench", "--devices", "0", "--json", str(path)])
        states = [one["states"][0] for one in json.loads(path.read_text())["benchmarks"]]
    return [
        next(float(field["value"]) for field in summary["data"] if field["name"] == "value")
        for state in states
        for summary in state["summaries"]
        if summary["tag"] == "nv/cold/time/gpu/mean"
    ]


def ours(call):
    keywords = {"clock": "device", "setup": ptiming.cuda.flush_l2, "check": False}
    return ptiming.compare(call, call, budget=SECONDS, precision=0, **keywords).speedup


def rms(speedups):
    return f"{math.sqrt(statistics.fmean(math.log(one) ** 2 for one in speedups)):.3%}"


def main():
    try:
        import cuda.bench as nvbench
    except ImportError:
        print("Skipped: cuda-bench is not installed.")
        return
    calls = {"Add, 4M": addition(2**22), "Product, 2,048": product(2048)}
    for call in calls.values():
        call()  # Loading a kernel behind NVBench's gate would deadlock it.
    torch.cuda.synchronize()
    means = iter(cold_means(nvbench, [call for call in calls.values() for _ in range(2 * RUNS)]))
    header("Kernel", "NVBench", "ptiming")
    for name, call in calls.items():
        theirs = [next(means) / next(means) for _ in range(RUNS)]
        row(name, rms(theirs), rms(ours(call) for _ in range(RUNS)))
