"""ptiming.cuda, in someone else's code."""

import itertools

import pytest

import ptiming
from ptiming.cuda import Clocks, EventTimer, clocks, flush_l2, warm_allocator
from tests.cuda.program import Program


def test_the_driver_is_loaded_on_first_use_alone(double):
    def is_loaded():
        with open("/proc/self/maps") as maps:  # noqa: PTH123
            return "libcuda.so.1" in maps.read()

    ptiming.measure(lambda: double.host(1e-3), budget=0.01)
    assert not is_loaded()
    with EventTimer():
        assert is_loaded()


def test_timers_nest_and_are_read_in_any_order(torch, gpu, cuda):
    stream = torch.streams[0] = cuda.stream()
    with EventTimer() as outer:
        gpu.launch(1e-3, stream)
        with EventTimer() as inner:
            gpu.launch(2e-3, stream)
    assert gpu.seconds < 1e-3 + 0.003  # With the clock's calibration.
    assert outer.seconds == pytest.approx(3e-3, rel=0.01)
    assert inner.seconds == inner.seconds == pytest.approx(2e-3, rel=0.01)


def test_a_timer_can_be_used_again_and_its_events_come_back(gpu):
    timer = EventTimer()
    for milliseconds in range(1, 50):
        with timer:
            gpu.launch(milliseconds * 1e-3)
        if milliseconds % 2:
            assert timer.seconds == pytest.approx(milliseconds * 1e-3, rel=0.01)
    assert gpu["events_created"] == 2


def test_a_timer_that_has_no_span_says_so(gpu):
    timer = EventTimer()
    with pytest.raises(RuntimeError, match="block that has ended"):
        _ = timer.seconds
    with timer, pytest.raises(RuntimeError, match="already running"):
        timer.__enter__()
    with pytest.raises(KeyError), timer:
        raise KeyError
    with pytest.raises(RuntimeError, match="without an exception"):
        _ = timer.seconds


@pytest.mark.parametrize("timer_step_ns", [32, 1024, 32768])
def test_the_clock_is_measured_whatever_the_timers_step(gpu, timer_step_ns):
    gpu.set(sm_mhz=1410, nvml_stale_mhz=345, timer_step_ns=timer_step_ns, reasons=0x5)
    gpu.set(idle_processes=2)
    assert clocks() == Clocks(pytest.approx(1410, rel=0.002), 345, 1980, 2619, ("power cap",), 2)


def test_the_clock_is_read_without_waiting_for_the_users_work(gpu):
    clocks()
    gpu.launch(1)
    clocks()
    assert gpu.seconds < 0.1


def test_a_flush_fills_twice_the_cache_and_reads_it_back_on_each_gpu(gpu, cuda):
    gpu.set(gpus=2)
    Program(1)
    flush_l2()
    handles = gpu["handles"]
    flush_l2()
    assert gpu["bytes_filled"] == gpu["bytes_read"] == 2 * 2 * 2 * gpu["l2_bytes"]
    assert gpu["handles"] == handles


@pytest.mark.parametrize("backend", ["native", "cudaMallocAsync"])
def test_warming_goes_on_until_the_allocator_is_quiet(torch, gpu, backend):
    torch.backend, seen = backend, []

    def call(limit):
        seen.append(limit)
        torch.allocate(min(len(seen), limit))
        gpu.launch(1e-3)

    assert warm_allocator(call, 7) is True
    assert seen == [7] * 10
    assert gpu.seconds > 10e-3  # It has waited for them.
    assert warm_allocator(call, lambda: 1000) is False
    assert len(seen) == 60


def test_warming_outlasts_a_recording_that_empties_the_cache(torch, gpu):
    def model():
        torch.allocate(1)

    model()
    assert warm_allocator(torch.reduce_overhead(model, model, records=(3,)))
    trips = torch.counts.total()
    model()
    assert (trips, torch.counts.total()) == (3, 3)


def test_warming_claims_nothing_that_it_cannot_see(torch, gpu):
    torch.backend = "pluggable"
    assert warm_allocator(gpu.model(1, 1e-6)) is False


def test_warming_takes_what_compare_takes(gpu):
    with pytest.raises(TypeError, match="fn must be callable"):
        warm_allocator(3)
    with pytest.raises(TypeError, match="generator"):
        warm_allocator(lambda: (n for n in itertools.count()))
    with pytest.raises(ZeroDivisionError) as caught:
        warm_allocator(lambda: 1 / 0)
    assert caught.value.__notes__ == ["ptiming: raised by fn"]
