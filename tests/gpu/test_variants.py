"""compare_compile and `ptiming run` on a real GPU."""

import pytest
import torch

import ptiming
from ptiming.cli import main
from tests.gpu.test_models import BUDGET, mlp, shown
from tests.helpers import codes

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def test_the_cuda_variants():
    model, x = mlp()
    names = ["inductor", "reduce-overhead", "cudagraphs", "max-autotune", "aot-inductor"]
    result = shown(ptiming.compare_compile(model, x, variants=names, memory=True, budget=BUDGET))
    assert list(result) == names
    assert "cudagraphs-skipped" not in codes(result["reduce-overhead"])
    assert result["reduce-overhead"].candidate.peak_memory > 4 * 256 * 256 * 4


def test_the_cuda_variants_train():
    model, x = mlp()
    variants = {"graphs": "reduce-overhead", "backward": "compiled-autograd"}
    result = ptiming.compare_compile(model, x, variants=variants, training=True, budget=BUDGET)
    assert list(shown(result)) == list(variants)


def test_peak_memory_finds_a_planted_allocation():
    def hungry(model, args, kwargs):
        return lambda x: model(x) + torch.zeros(2**26, device="cuda")[0]

    variants = {"hungry": ptiming.Variant(hungry)}
    result = ptiming.compare_compile(*mlp(), variants=variants, memory=True, budget=0.2)
    assert shown(result)["hungry"].candidate.peak_memory == pytest.approx(2**28, rel=0.1)


def test_a_suite_trains_with_its_optimizer(tmp_path):
    flags = "--performance", "--training", "--inductor", "--amp", "--only=mlp", "--snapshot-memory"
    assert main(["run", *flags, "--output-directory", str(tmp_path)]) == 0
    assert "\ncuda,mlp," in (tmp_path / "inductor.csv").read_text()
