"""Real torchrun and gloo. Its store listens on every interface, so it gets a network of its own."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import ptiming
from tests.helpers import ALONE, LOOPBACK_UP, can_be_alone, codes, prose

EXAMPLE = Path(__file__).parents[2] / "examples" / "collectives.py"
TORCHRUN = f"""{LOOPBACK_UP}
import runpy
runpy.run_module("torch.distributed.run", run_name="__main__")
"""
RANK = """
import itertools, os, signal, time
from pathlib import Path
import torch, torch.distributed as dist
import ptiming

signal.signal(signal.SIGTERM, signal.SIG_IGN)  # So that survivors can say what they saw.
signal.alarm(200)
dist.init_process_group("gloo")
rank, x, log = dist.get_rank(), torch.zeros(4), []
left, pair = dist.new_group([0, 1]), dist.new_group([1, 2])

def side(name, lags=(0, 0, 0), group=None, fails=lambda: None):
    def call(*_):
        log.append(name)
        time.sleep(lags[rank])
        dist.all_reduce(x, group=group)
        fails()
        return rank * len(log) if rank == 2 else 0  # Only one rank would want to call again.
    return call

def setup():
    log.append("setup")
    dist.barrier()

def save(name, result):
    result.save(f"{name}-{rank}.json")
    Path(f"{name}-{rank}.log").write_text(" ".join(log))
    log.clear()

if rank == 1:
    save("alone", ptiming.compare(int, int, budget=0.01))
save("lagging", ptiming.compare(side("a", (0, 0, 0.02)), side("b"), setup=setup, budget=3))
if rank:
    with ptiming.Experiment(side("a", group=pair), side("b", group=pair), budget=0.2) as experiment:
        while not experiment.done:
            experiment.step()
            log.append("step")
    save("subgroup", experiment.result())

def pipeline(x):
    log.append(str(len(x)))
    for group in [[left], [left, pair], [pair]][rank]:
        dist.all_reduce(x, group=group)
    return torch.rand(1)

sizes = itertools.cycle(range(1, 8))
save("chain", ptiming.compare(len, pipeline, args=lambda: torch.ones(next(sizes)), budget=0.2))

def attempt(name, fate):
    log.clear()
    dist.barrier()
    failing = side("b", fails=lambda: rank == 1 and log.count("b") == 30 and fate())
    try:
        ptiming.compare(side("a"), failing, budget=5)
    except Exception as error:
        Path(f"{name}-{rank}.log").write_text(repr(error))

attempt("raising", lambda: 1 / 0)
attempt("dying", lambda: os.kill(os.getpid(), signal.SIGKILL))
"""

pytestmark = pytest.mark.slow


def torchrun(ranks, script, folder):
    if not can_be_alone():
        pytest.skip("needs a network namespace")
    flags = [f"--nproc-per-node={ranks}", "--master-addr=127.0.0.1", "--master-port=29500"]
    return subprocess.run(
        [*ALONE, sys.executable, "-c", TORCHRUN, *flags, str(script)],
        cwd=folder,
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"},
        capture_output=True,
        text=True,
        timeout=300,
    )


@pytest.fixture(scope="module")
def ranks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    (folder / "rank.py").write_text(RANK)
    done = torchrun(3, "rank.py", folder)
    assert (folder / "dying-0.log").exists(), done.stderr
    return folder


def logs(folder, name, members):
    return [(folder / f"{name}-{rank}.log").read_text() for rank in members]


def test_all_ranks_make_the_same_calls_and_get_the_same_result(ranks):
    assert len(set(logs(ranks, "lagging", range(3)))) == 1
    results = [ptiming.load(ranks / f"lagging-{rank}.json") for rank in range(3)]
    assert len(set(map(str, results))) == 1
    assert results[0].baseline.median >= 0.02
    assert "the slowest of 3 ranks" in prose(results[0])
    stragglers = [
        one for one in results[0].findings if (one.code, one.side) == ("straggler", "baseline")
    ]
    assert stragglers[0].message.startswith("rank 2 holds up")


def test_a_group_of_some_ranks_steps_together(ranks):
    first, second = logs(ranks, "subgroup", [1, 2])
    assert first == second
    assert first.count("step") > 1


def test_a_chain_of_groups_is_one_comparison_with_the_same_inputs(ranks):
    assert len(set(logs(ranks, "chain", range(3)))) == 1
    assert ptiming.load(ranks / "chain-2.json")._recording.ranks.members == (0, 1, 2)


def test_calls_without_collectives_are_one_ranks_affair(ranks):
    result = ptiming.load(ranks / "alone-1.json")
    assert "straggler" not in codes(result)
    assert "ranks" not in prose(result)


def test_a_rank_that_raises_or_dies_is_named(ranks):
    first, failed, last = logs(ranks, "raising", range(3))
    assert failed.startswith("ZeroDivisionError")
    assert all("rank 1 raised ZeroDivisionError" in log for log in (first, last))
    assert all("rank 1 has died" in log for log in logs(ranks, "dying", [0, 2]))


def test_the_example_runs(tmp_path):
    done = torchrun(2, EXAMPLE, tmp_path)
    assert done.returncode == 0, done.stderr
    assert "in_a_bucket" in done.stdout
