"""do_bench, and the converters against the real packages."""

import inspect
import runpy
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pyperf
import pytest

import ptiming

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def result(machine):
    return ptiming.compare_many(machine.taking(2e-5), {"a\nb": machine.taking(1e-5)}, budget=0.1)


def test_do_bench_has_tritons_signature():
    defaults = {
        name: one.default for name, one in inspect.signature(ptiming.do_bench).parameters.items()
    }
    assert list(defaults.items())[1:] == [
        ("warmup", 25),
        ("rep", 100),
        ("grad_to_none", None),
        ("quantiles", None),
        ("return_mode", "mean"),
    ]


@pytest.mark.parametrize(
    ("keywords", "expected"),
    [
        ({}, 2.0),
        ({"return_mode": "min"}, 1.0),
        ({"return_mode": "max"}, 4.0),
        ({"return_mode": "median"}, 1.0),
        ({"quantiles": [1], "return_mode": "min"}, 4.0),
        ({"quantiles": (0.5, 0, 0.9)}, [1.0, 1.0, 4.0]),
    ],
)
def test_do_bench_gives_milliseconds(exact, keywords, expected):
    found = ptiming.do_bench(exact.scripted(lambda n: 1e-3 if n % 3 else 4e-3), **keywords)
    assert type(found) is type(expected)
    assert found == pytest.approx(expected, rel=0.03)


def test_do_bench_keeps_its_spans_and_drops_gradients(exact):
    weight, seen = SimpleNamespace(grad=None), []

    def backward():
        seen.append(weight.grad)
        weight.grad = 1
        exact.work(1e-3)

    assert len(ptiming.do_bench(backward, 10, 50, [weight], return_mode="all")) == 50
    assert seen == [None] * 61
    assert len(ptiming.do_bench(backward, 0, 0, return_mode="all")) == 1


@pytest.mark.parametrize(
    "keywords", [{"return_mode": "mode"}, {"rep": -1}, {"warmup": "25"}, {"quantiles": [50]}]
)
def test_do_bench_refuses_bad_input_before_any_call(keywords):
    with pytest.raises((TypeError, ValueError), match=next(iter(keywords))):
        ptiming.do_bench(pytest.fail, **keywords)


def test_torchs_table(result):
    from torch.utils import benchmark

    baseline, candidate = result.to_torch("add", "small")
    assert isinstance(baseline, benchmark.Measurement)
    assert candidate.median == pytest.approx(result["a\nb"].candidate.median, rel=1e-3)
    assert "small  |    20.0" in str(benchmark.Compare([baseline, candidate]))


def test_pyperfs_files(result, tmp_path):
    result.to_pyperf(tmp_path / "both.json")
    suite = pyperf.BenchmarkSuite.load(str(tmp_path / "both.json"))
    assert suite.get_benchmark_names() == ["baseline", "a\\nb"]
    assert suite.get_benchmark("baseline").median() == pytest.approx(2e-5, rel=0.01)

    for label in "baseline", "candidate":
        getattr(result["a\nb"], label).to_pyperf(tmp_path / f"{label}.json", "add")
    command = [sys.executable, "-m", "pyperf", "compare_to", "baseline.json", "candidate.json"]
    assert "2.00x faster" in subprocess.check_output(command, cwd=tmp_path, text=True)


def test_a_frame(result, monkeypatch):
    frame = result["a\nb"].to_pandas()
    ratios = frame.pivot(index="pair", columns="name", values="seconds")
    assert (ratios["baseline"] / ratios["a\nb"]).median() == pytest.approx(2, rel=0.01)
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(ImportError, match="pip install pandas"):
        result.to_pandas()


@pytest.mark.parametrize(
    ("name", "words"), [("own_loop", "another loop took"), ("other_tools", "100,000 floats")]
)
def test_the_examples_run(name, words, capsys):
    runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
    assert words in " ".join(capsys.readouterr().out.split())


@pytest.mark.slow
def test_a_notebook_shows_a_bar_and_then_the_result(tmp_path):
    import nbclient
    import nbformat

    notebook, seen = nbformat.read(EXAMPLES / "notebook.ipynb", 4), []

    class Client(nbclient.NotebookClient):
        def process_message(self, message, *args):
            seen.append(message["content"].get("data", {}).get("text/html", ""))
            return super().process_message(message, *args)

    Client(notebook, timeout=120, resources={"metadata": {"path": tmp_path}}).execute()
    assert any("<progress" in html for html in seen)
    for cell, words in zip(
        notebook.cells[1::2], ["As samples came in", "Each process"], strict=True
    ):
        bar, shown = cell.outputs
        assert bar.data["text/html"] == ""
        assert words in shown.data["text/html"]
        assert "joined" in shown.data["text/plain"]
