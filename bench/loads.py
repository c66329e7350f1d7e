"""The conditions that every benchmark runs under: quiet, and beside bursty neighbours."""

import os
import subprocess
import sys
from contextlib import contextmanager, nullcontext

# Alternates spins and sleeps of 50 ms on average, and ends when its parent does.
NEIGHBOUR = """
import os, random, sys, time
random.seed(sys.argv[1])
parent = os.getppid()
while os.getppid() == parent:
    end = time.perf_counter() + random.expovariate(20)
    while time.perf_counter() < end:
        bytes(1 << 20).count(1)
    time.sleep(random.expovariate(20))
"""


@contextmanager
def bursty_neighbours():
    """One process for each core, busy half of the time."""
    neighbours = [
        subprocess.Popen([sys.executable, "-c", NEIGHBOUR, str(seed)])
        for seed in range(os.cpu_count())
    ]
    try:
        yield
    finally:
        for neighbour in neighbours:
            neighbour.kill()
            neighbour.wait()


LOADS = {"quiet": nullcontext, "bursty": bursty_neighbours}
