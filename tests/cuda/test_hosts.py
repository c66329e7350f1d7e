"""Recorder and do_bench, on a GPU."""

import random

import pytest

import ptiming
from tests.helpers import prose


def test_a_recorder_waits_for_nothing_until_it_compares(torch, gpu):
    recorder, coin = ptiming.Recorder(), random.Random(0)
    for _ in range(20):
        for name, seconds in coin.sample([("slow", 0.2), ("quick", 0.1)], 2):
            with recorder.sample(name):
                gpu.launch(seconds)
    assert gpu.seconds < 0.05
    result = recorder.compare("slow", "quick")
    assert result.baseline.median == pytest.approx(0.2, rel=0.01)
    assert result.verdict == "faster"
    assert "cuda" in prose(result)


def test_a_recorder_leaves_a_capture_whole(torch, gpu, cuda):
    stream = torch.streams[0] = cuda.stream()
    recorder = ptiming.Recorder()
    with recorder.sample("ran"):
        gpu.launch(1e-3, stream)
    with cuda.capturing(stream):
        for name in "ran", "captured":
            with recorder.sample(name):
                gpu.launch(1e-3, stream)
        with pytest.raises(RuntimeError, match="being captured"):
            recorder.compare("ran", "captured")
    with pytest.raises(ValueError, match="ran in a capture"):
        recorder.compare("ran", "captured")


def test_a_long_recording_reuses_its_events(gpu, monkeypatch):
    monkeypatch.setattr("ptiming.timers.spans._MOST_PENDING", 10)
    recorder = ptiming.Recorder()
    for name in "ab" * 100:
        with recorder.sample(name):
            gpu.launch(1e-4)
    assert gpu["events_created"] <= 24
    assert len(recorder.compare("a", "b").baseline.times) == 100


def test_do_bench_leaves_out_the_flush_and_the_launch_gaps(gpu):
    assert ptiming.do_bench(gpu.model(4, 5e-5, host=2e-4)) == pytest.approx(0.2, rel=0.03)
