"""Speedups, intervals and verdicts, on simulated machines."""

import math

import numpy as np
import pytest

import ptiming
from tests.helpers import codes, holds
from tests.simulated import MACHINES, SimulatedMachine, jitter


@pytest.mark.parametrize(
    ("speedup", "verdict"),
    [(2, "faster"), (1.05, "faster"), (1.01, "equivalent"), (0.99, "equivalent"), (0.9, "slower")],
)
def test_verdict_follows_the_true_speedup(machine, speedup, verdict):
    result = ptiming.compare(machine.taking(1e-3 * speedup), machine.taking(1e-3))
    assert result.verdict == verdict
    assert holds(result, speedup)
    assert result.speedup == pytest.approx(speedup, rel=0.003)
    assert result.total_speedup == pytest.approx(speedup, rel=0.003)
    assert result.candidate.median == pytest.approx(1e-3, rel=0.003)
    assert codes(result) == []


def test_margin_decides_what_counts(machine):
    sides = machine.taking(1.01e-4), machine.taking(1e-4)
    assert ptiming.compare(*sides, margin=0, budget=0.4).verdict == "faster"
    assert ptiming.compare(*sides, margin=0.01, budget=0.4).verdict == "undecided"


@pytest.mark.parametrize("name", MACHINES)
def test_interval_holds_with_early_stopping(name):
    held = 0
    for seed in range(40):
        with MACHINES[name](seed).installed() as machine:
            sides = machine.taking(1.3e-3), machine.taking(1e-3)
            result = ptiming.compare(*sides, budget=0.6, seed=seed)
        held += holds(result, 1.3) and holds(result, result.speedup)
    assert held >= 38


@pytest.mark.parametrize("name", MACHINES)
def test_a_callable_is_not_faster_than_itself(name):
    changed = 0
    for seed in range(40):
        with MACHINES[name](seed).installed() as machine:
            call = machine.taking(1e-3)
            result = ptiming.compare(call, call, budget=0.3, margin=0, seed=seed)
        changed += result.verdict in ("faster", "slower")
    assert changed <= 2


@pytest.mark.parametrize("seconds", [(3e-4, 1e-4), (2e-2, 2e-3)])
def test_interval_holds_when_stalls_hit_the_longer_side_more(seconds):
    held = 0
    for seed in range(20):
        with MACHINES["preemption"](seed).installed() as machine:
            result = ptiming.compare(*map(machine.taking, seconds), budget=1.5, seed=seed)
        held += holds(result, seconds[0] / seconds[1])
    assert held >= 19


def test_interval_claims_no_more_than_the_clock_resolves():
    with SimulatedMachine(resolution_ns=1_000_000).installed() as machine:
        sides = machine.taking(10.4e-3), machine.taking(9.6e-3)
        result = ptiming.compare(*sides, setup=lambda: None)
    assert holds(result, 10.4 / 9.6)
    assert result.verdict == "undecided"


def test_calls_below_the_clocks_step_get_no_interval():
    with SimulatedMachine(resolution_ns=1_000_000).installed() as machine:
        sides = machine.taking(1e-6), machine.taking(1e-5)
        result = ptiming.compare(*sides, setup=lambda: None, budget=0.05)
    assert result.interval == (0, math.inf)
    assert "too short for the clock" in str(result)


def test_higher_confidence_gives_a_wider_interval():
    def width(confidence):
        with SimulatedMachine(jitter()).installed() as machine:
            call = machine.taking(1e-3)
            result = ptiming.compare(call, call, budget=0.5, precision=0, confidence=confidence)
        return np.ptp(result.interval)

    assert width(0.999) > width(0.8)


def test_slow_calls_are_undecided_and_the_named_budget_settles_them(machine):
    sides = machine.taking(2), machine.taking(1)
    result = ptiming.compare(*sides, budget=8)
    assert (result.verdict, result.interval) == ("undecided", (0, math.inf))
    budget = float(str(result).partition("budget=")[2].split()[0])
    assert budget < 500
    assert ptiming.compare(*sides, budget=budget).verdict == "faster"


def test_the_named_budget_mostly_settles_a_noisy_comparison():
    verdicts = []
    for seed in range(20):
        with SimulatedMachine(jitter(0.2), seed=seed).installed() as machine:
            sides = machine.taking(1.1e-2), machine.taking(1e-2)
            result = ptiming.compare(*sides, budget=2, seed=seed)
            if result.verdict == "undecided":
                budget = float(str(result).partition("budget=")[2].split()[0])
                verdicts.append(ptiming.compare(*sides, budget=budget, precision=0.05).verdict)
    assert len(verdicts) >= 15
    assert verdicts.count("faster") >= 0.85 * len(verdicts)


def test_many_candidates_share_one_run(machine):
    candidates = {"half": machine.taking(5e-4), "same": machine.taking(1e-3)}
    candidates["double"] = machine.taking(2e-3)
    results = ptiming.compare_many(machine.taking(1e-3), candidates)
    assert {name: result.verdict for name, result in results.items()} == {
        "half": "faster",
        "same": "equivalent",
        "double": "slower",
    }
    assert list(results) == list(candidates)
    assert np.array_equal(results["half"].baseline.times, results["double"].baseline.times)


def test_many_candidates_share_the_risk_of_a_false_verdict(exact):
    def has_bounds(count):
        call = exact.taking(1)
        candidates = dict.fromkeys(map(str, range(count)), call)
        result = ptiming.compare_many(call, candidates, budget=12 * (count + 1), precision=0)["0"]
        assert 9 <= len(result.baseline.times) <= 11
        return result.interval[0] > 0

    assert has_bounds(2)
    assert not has_bounds(10)


def test_the_clocks_own_cost_is_left_out():
    with SimulatedMachine(floor_ns=30.0).installed() as machine:
        result = ptiming.measure(machine.taking(5e-8), setup=int, budget=0.01)
    assert result.median == pytest.approx(5e-8, rel=0.03)


def test_measure_gives_seconds_per_call(machine):
    result = ptiming.measure(machine.scripted(lambda n: 0.5 if n == 1 else 1e-3))
    assert result.first_call == pytest.approx(0.5, rel=0.05)
    assert result.median == pytest.approx(1e-3, rel=0.005)
    assert result.mean == pytest.approx(result.times.mean())
    assert result.quantile(0.9) == pytest.approx(np.quantile(result.times, 0.9))
    assert result.findings == []
    with pytest.raises(ValueError, match="read-only"):
        result.times[0] = 0


def test_quantile_refuses_batches_and_its_remedy_works(machine):
    with pytest.raises(ValueError, match=r"batches of 50.*setup=lambda: None"):
        ptiming.measure(machine.taking(1e-6), budget=0.02).quantile(0.5)
    singly = ptiming.measure(machine.taking(1e-6), budget=0.02, setup=lambda: None)
    assert singly.quantile(0.5) == pytest.approx(1e-6, rel=0.01)


def test_quantile_refuses_too_few_samples(machine):
    result = ptiming.measure(machine.taking(1e-2), budget=1)
    with pytest.raises(ValueError, match=r"needs 500 samples.*larger budget"):
        result.quantile(0.99)
    with pytest.raises(ValueError, match="between 0 and 1"):
        result.quantile(99)
