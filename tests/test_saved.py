import json
import os
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ptiming
from ptiming.data import saved
from tests.helpers import refusals_when_damaged, stalling
from tests.simulated import SimulatedMachine, jitter, preemption


@pytest.fixture(scope="module")
def results():
    with SimulatedMachine(jitter(), preemption()).installed() as machine:
        baseline, candidate = machine.taking(2e-4, 1), stalling(machine, 1e-4)
        pair = ptiming.compare(baseline, candidate, budget=0.3, seed=0)
        many = ptiming.compare_many(
            baseline, {'é\n"': baseline, "b": machine.taking(1e-4, 2)}, budget=0.1, seed=0
        )
        return {
            "comparison": pair,
            "unbounded": ptiming.compare(baseline, candidate, budget=0, seed=0),
            "measurement": ptiming.measure(candidate, budget=0.3, seed=0),
            "side": pair.candidate,
            "many": many,
            "one of many": many["b"],
            "small": ptiming.compare(baseline, baseline, budget=0.02, seed=0),
        }


@pytest.fixture(scope="module")
def text(results, tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "small.json"
    results["small"].save(path)
    return path.read_text()


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    path = tmp_path_factory.mktemp("loaded") / "result.json"

    def load(content):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return ptiming.load(path)

    return load


def strict_json(text):
    return json.loads(text, parse_constant=pytest.fail)


@pytest.mark.parametrize(
    "name", ["comparison", "unbounded", "measurement", "side", "many", "one of many"]
)
def test_a_result_comes_back_whole(results, tmp_path, name):
    result, path = results[name], tmp_path / "result.json"
    result.save(str(path))
    loaded = ptiming.load(path)
    assert type(loaded) is type(result)
    assert str(loaded) == str(result) == str(pickle.loads(pickle.dumps(result)))
    assert np.array_equal(loaded._recording.samples, result._recording.samples)
    loaded.save(tmp_path / "again.json")
    assert strict_json((tmp_path / "again.json").read_text()) == strict_json(path.read_text())


def test_the_file_gives_the_answer_and_the_seed(results, text):
    document = strict_json(text)
    assert document["summary"]["speedup"] == results["small"].speedup
    assert (document["version"], document["settings"]["seed"]) == (1, 0)


def test_an_unavailable_counter_is_absent_and_not_zero(tmp_path):
    with SimulatedMachine(counters=["gc_ns"]).installed() as machine:
        ptiming.measure(machine.taking(1e-3), budget=0.1).save(tmp_path / "result.json")
    columns = strict_json((tmp_path / "result.json").read_text())["samples"]
    assert "gc_ns" in columns
    assert "minor_faults" not in columns


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_survives_an_editor(results, text, load, encoding):
    edited = json.dumps(json.loads(text), indent=2, sort_keys=True).replace("\n", "\r\n")
    assert str(load(f"\r\n{edited}\r\n\r\n".encode(encoding))) == str(results["small"])


@given(st.data())
def test_a_file_cut_anywhere_is_called_truncated(text, load, data):
    end = data.draw(st.integers(0, 40) | st.integers(0, len(text) - 2) | st.just(len(text) - 2))
    with pytest.raises(ValueError, match="truncated"):
        load(text[:end])


@pytest.mark.parametrize(
    "content",
    ["[1]", '{"benchmarks": []}', '{"format": 3', "a,b\n1,2", b"\x89PNG\xff\x00", '{"a":' * 50_000],
    ids=range(6),
)
def test_a_foreign_file_is_called_foreign(load, content):
    with pytest.raises(ValueError, match="not a ptiming result"):
        load(content)


def test_a_slip_in_editing_is_not_called_truncation(text, load):
    with pytest.raises(ValueError, match=r"damaged.*line \d+"):
        load(text.replace("]}}", "]},}"))


def test_a_newer_file_asks_for_an_upgrade(load):
    with pytest.raises(ValueError, match=r"newer ptiming, in format version 2.*upgrade"):
        load('{"format": "ptiming", "version": 2}')


def test_a_huge_file_is_refused_unread(tmp_path):
    with (tmp_path / "huge.json").open("wb") as file:
        file.truncate(saved.LARGEST_FILE + 1)
    with pytest.raises(ValueError, match="too large"):
        ptiming.load(tmp_path / "huge.json")


JUNK = [None, True, -1, 0, 1, 3, 10**6, 2**62 - 1, 10**30, 0.5, 1e-300, float("nan"), "x", [], {}]


@settings(max_examples=500)
@given(st.data(), st.sampled_from(JUNK))
def test_any_damage_is_refused_or_harmless(text, load, data, junk):
    document = parent = json.loads(text)
    while True:
        key = data.draw(
            st.sampled_from(list(parent if isinstance(parent, dict) else range(len(parent))))
        )
        if (
            not (isinstance(parent[key], dict | list) and parent[key])
            or data.draw(st.integers(0, 9)) == 9
        ):
            break
        parent = parent[key]
    parent[key] = junk
    try:
        outcome = str(load(json.dumps(document)))
    except ValueError as error:
        outcome = str(error)
    assert "per call" in outcome or "result.json" in outcome


def test_a_failed_save_leaves_the_old_file_and_nothing_else(results, tmp_path, monkeypatch):
    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    path = tmp_path / "result.json"
    path.write_text("old")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match=r"No space.*result.json"):
        results["small"].save(path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_saving_keeps_a_link_and_the_files_mode(results, tmp_path):
    target, link = tmp_path / "target.json", tmp_path / "link.json"
    target.touch(mode=0o600)
    link.symlink_to(target)
    results["small"].save(link)
    assert link.is_symlink()
    assert target.stat().st_mode & 0o777 == 0o600
    assert ptiming.load(target).speedup == results["small"].speedup


def test_damaged_inspections_open_or_are_refused(tmp_path):
    from bench.planted import CASES, what_ran  # noqa: F401

    path = tmp_path / "result.json"
    with CASES["graph-breaks"]["printing"]() as keywords:
        ptiming.compare(**keywords, setup=int, budget=0).save(path)
    document = json.loads(path.read_text())
    side = document["sides"][1]
    side["denormals"] = {"where": "x", "share": 0.5}
    document["host"] |= {"quota_cores": 0.5, "throttled_rounds": [[0, 9]], "others_cores": 2.0}
    document["changes"] = [{"side": 1, "setting": "a", "before": "b", "after": "c"}]
    places = [document[key] for key in ("host", "inputs")] + document["changes"]
    places += [side, side["graphs"], side["modes"], side["denormals"]]
    assert refusals_when_damaged(path, document, places) > 200
