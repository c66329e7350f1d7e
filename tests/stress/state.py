"""All that a run could leave changed in its process. It imports no torch."""

import gc
import logging
import os
import random
import signal
import sys
import threading
import warnings

import numpy as np

from ptiming.probes.state import process_settings
from ptiming.probes.tracers import active_tracers
from ptiming.torch_adapter.compiler import compiler_switch
from ptiming.torch_adapter.settings import global_hooks


def process_state():
    state = {
        "settings": process_settings(),
        "gc": list(gc.callbacks),
        "tracers": active_tracers(),
        "signals": [signal.getsignal(one) for one in (signal.SIGINT, signal.SIGTERM)],
        "threads": threading.active_count(),
        "files": len(os.listdir("/dev/fd")),  # noqa: PTH208
        "streams": (sys.stdout, sys.stderr),
        "environment": dict(os.environ),
        "random": random.getstate(),
        "numpy": (np.geterr(), np._core.multiarray.get_handler_name()),
        "numpy's generator": np.random.get_state()[1].tobytes(),  # noqa: NPY002
        "warnings": list(warnings.filters),
        "logging": list(logging.root.handlers),
    }
    return state | (_torch_state(sys.modules["torch"]) if "torch" in sys.modules else {})


def changed_since(before):
    now = process_state()
    for name in "threads", "files":  # Those of earlier tests may end at any time.
        now[name] = max(now[name], before[name])
    return [name for name, value in now.items() if value != before[name]]


def _torch_state(torch):
    graph = torch.cuda.CUDAGraph
    eval_frame = sys.modules.get("torch._dynamo.eval_frame")
    if switch := compiler_switch():
        switch(evaluator := switch(None))
    return {
        "torch's generator": torch.get_rng_state().numpy().tobytes(),
        "torch's hooks": list(global_hooks()),
        "frame evaluator": switch and evaluator,
        "spies": (
            graph.capture_begin,
            graph.replay,
            getattr(eval_frame, "_callback_from_stance", None),
            list(logging.getLogger("torch._inductor.cudagraph_utils.__cudagraphs").filters),
        ),
    }
