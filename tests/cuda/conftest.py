"""Each test here gets a process of its own, forked before CUDA has started."""

import ctypes
import gc
import importlib
import json
import os
import signal
import sys

import pytest
from _pytest.runner import runtestprotocol

from ptiming.probes.system import usable_cpus
from tests.cuda.controls import Double
from tests.cuda.fake_torch import FakeTorch
from tests.cuda.program import Program

_MOST_SECONDS = 120
_SLOW_TO_IMPORT = ("numpy", "ptiming", "pynvml", "rich")


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_protocol(item):
    hooks, config = item.ihook, item.config
    hooks.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
    sys.stdout.flush()
    gc.freeze()  # Or each child's collector would copy every page of ours.
    reading, writing = os.pipe()
    if (child := os.fork()) == 0:
        signal.alarm(_MOST_SECONDS)
        reports = [
            hooks.pytest_report_to_serializable(config=config, report=report)
            for report in runtestprotocol(item, log=False)
        ]
        with os.fdopen(writing, "w") as pipe:
            json.dump([reports, list(sys.modules)], pipe)
        ctypes.CDLL(None).exit(0)  # Skips pytest's own ending, and not C++'s destructors.
    os.close(writing)
    with os.fdopen(reading) as pipe:
        text = pipe.read()
    if (status := os.waitpid(child, 0)[1]) == 0:
        sent, modules = json.loads(text)
        reports = [hooks.pytest_report_from_serializable(config=config, data=data) for data in sent]
        for name in modules:  # So that the next child need not.
            if name not in sys.modules and name.partition(".")[0] in _SLOW_TO_IMPORT:
                importlib.import_module(name)
    else:
        death = f"the process crashed or hung: status {os.waitstatus_to_exitcode(status)}"
        reports = [pytest.TestReport(item.nodeid, item.location, {}, "failed", death, "call")]
    for report in reports:
        hooks.pytest_runtest_logreport(report=report)
    hooks.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
    return True


@pytest.fixture
def double(monkeypatch):
    """The simulated machine, with neither library loaded yet."""
    if "PTIMING_DOUBLE" not in os.environ:
        pytest.skip("needs the doubles: run python -m tests.cuda")
    # On its virtual time, the real machine's load would pass for cpu-contention.
    monkeypatch.setattr("ptiming.probes.system.busy_ns", lambda: dict.fromkeys(usable_cpus(), 1))
    machine = Double(os.environ["PTIMING_DOUBLE"])
    yield machine
    assert machine.violations() == ""
    assert (machine.held_streams(), machine["nvml_users"]) == (0, 0)


@pytest.fixture
def cuda(request):
    """A program with a context on the first GPU, which is the real one if there is no double."""
    if "PTIMING_DOUBLE" not in os.environ:
        return Program()
    double = request.getfixturevalue("double")
    double.load_nvml()
    return Program(double=double)


@pytest.fixture
def gpu(double, cuda):
    """The simulated machine, with such a program running."""
    return double


@pytest.fixture
def torch(gpu, monkeypatch):
    return FakeTorch(gpu).install(monkeypatch)
