import gc
import itertools
import time

import pytest

import ptiming
from tests.helpers import codes, holds
from tests.simulated import SimulatedMachine, jitter


def test_stepping_gives_just_what_compare_does():
    def run(how):
        with SimulatedMachine(jitter()).installed() as machine:
            return str(how(machine.taking(2e-4), machine.taking(1e-4)))

    def by_steps(*sides):
        experiment = ptiming.Experiment(*sides)
        while not experiment.done:
            experiment.step()
        experiment.step()
        return experiment.result()

    assert run(by_steps) == run(ptiming.compare)


def test_the_hosts_work_is_outside_the_budget_and_the_findings(machine):
    cold = itertools.repeat(1)

    def side(seconds):
        return lambda: machine.work(seconds * next(cold))

    experiment, steps = ptiming.Experiment(side(2e-4), side(1e-4), budget=1, precision=0), 0
    try:
        while not experiment.done:
            experiment.step()
            machine.ns += 60e9
            gc.disable() if steps % 2 else gc.enable()
            cold, steps = itertools.chain([9, 9], itertools.repeat(1)), steps + 1
    finally:
        gc.enable()
    result = experiment.result()
    assert steps > 5
    assert (codes(result), holds(result, 2)) == ([], True)
    assert result.baseline.times.max() < 2.5e-4
    assert machine.seconds - 60 * steps == pytest.approx(1, rel=0.05)


def test_a_result_on_the_way_stays_as_it_was(machine, tmp_path):
    with ptiming.Experiment(machine.taking(2e-4), machine.taking(1e-4), precision=0) as experiment:
        for _ in range(2):
            with pytest.raises(RuntimeError, match=r"no result: call step\(\) twice"):
                experiment.result()
            experiment.step()
        early = experiment.result()
        experiment.step()
    assert experiment.done
    assert len(experiment.result().baseline.times) > len(early.baseline.times)
    early.save(tmp_path / "early.json")
    assert str(ptiming.load(tmp_path / "early.json")) == str(early)


@pytest.mark.parametrize("calls", [0, 20, 5000])
def test_an_exception_keeps_its_type_and_ends_the_experiment(machine, calls):
    side = machine.taking(1e-4)
    experiment = ptiming.Experiment(side, side, args=iter(range(calls)).__next__, precision=0)
    with pytest.raises(StopIteration):
        [experiment.step() for _ in range(100)]
    assert experiment.done
    with pytest.raises(RuntimeError, match="an earlier step raised"):
        experiment.step()
    with pytest.raises(RuntimeError, match="ended first"):
        experiment.result()


def test_the_host_is_watched_only_within_steps():
    experiment, steps = ptiming.Experiment(int, int, budget=0.06, precision=0), 0
    while not experiment.done:
        experiment.step()
        steps += 1
        time.sleep(0.5 * (not experiment.done))
    trace = experiment.result()._recording
    assert trace.host.span_ns < trace.spent_ns + 0.25e9 * max(steps - 1, 1)
