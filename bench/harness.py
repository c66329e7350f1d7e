"""replicate, diagnose and audit on planted faults, with an MLP unless it says AlexNet."""

import copy
import random
import re
import statistics
import subprocess
import sys
import tempfile
import textwrap
import time
from pathlib import Path
from unittest import mock

import torch

import ptiming
from bench.tables import header, row
from bench.workloads import alexnet, mlp, mlp_and_input
from ptiming.data.units import effect_with_range

EXAMPLE = Path(__file__).parents[1] / "examples" / "slow_harness.py"
AUDITS = 10
RUNS = {"a module hook": 4, "a replaced function": 3, "a replaced method": 10, "a thread": 3}

# The method costs a tenth of the call on any machine, which is the least that must be found.
GUILTY = {
    "a module hook": """
        import torch
        torch.nn.modules.module.register_module_forward_pre_hook(lambda *_: None)
    """,
    "a replaced function": """
        import torch
        relu = torch.nn.functional.relu
        def checked(x, inplace=False):
            x.is_contiguous(), sum(range(SPINS))
            return relu(x, inplace)
        torch.nn.functional.relu = checked
    """,
    "a replaced method": """
        import time, torch
        forward = torch.nn.Sequential.forward
        def taxed(self, x):
            start = time.perf_counter()
            y = forward(self, x)
            end = start + (time.perf_counter() - start) * 1.105
            while time.perf_counter() < end:
                pass
            return y
        torch.nn.Sequential.forward = taxed
    """,
    "a thread": """
        import threading, time
        def poll():
            while True:
                sum(range(SPINS * 60))
                time.sleep(0.002)
        threading.Thread(target=poll, daemon=True).start()
    """,
}
HARMLESS_IMPORTS = ("innocent", "sqlite3", "rich.table", "xml.dom.minidom", "networkx")
HARMLESS_STEPS = (
    lambda: None,
    time.perf_counter,
    random.random,
    lambda: [0] * 100,
    lambda: f"{time.time():.3f}",
)


def audits():
    header("`examples/slow_harness.py`", "Finding", "Named", "Effect", "Longest run")
    lines = EXAMPLE.read_text().splitlines()
    cases = ((), "harness-gap", "gc.collect()"), (("--patch",), "harness-overhead", "with settings")
    for flags, code, text in cases:
        line = next(number for number, one in enumerate(lines, 1) if text in one)
        effects, seconds = [], []
        for _ in range(AUDITS):
            with tempfile.NamedTemporaryFile(suffix=".json") as out:
                command = [sys.executable, "-m", "ptiming", "audit", "--json", out.name, EXAMPLE]
                began = time.monotonic()
                subprocess.run([*command, *flags], check=True, stdout=subprocess.DEVNULL)
                seconds.append(time.monotonic() - began)
                found = ptiming.load(out.name).findings
            effects += [f.effect for f in found if f.code == code and f.place.endswith(f":{line}")]
        row(
            " ".join(flags) or "As it is",
            f"`{code}`",
            f"{len(effects)} of {AUDITS}",
            span(effects),
            f"{max(seconds):.0f} s",
        )


def plant(folder, guilty=None, source=""):
    for index in range(16):
        text = textwrap.dedent(source).replace("SPINS", "220") if index == guilty else "import json"
        (folder / f"dep{index}.py").write_text(text)
    (folder / "innocent.py").write_text("".join(f"import dep{index}\n" for index in range(16)))


def guilty_imports(folder, kinds=GUILTY):
    header("One guilty import among 16", "Named alone", "Effect", "Longest run")
    places, call = random.Random(0), mlp()
    for kind in kinds:
        runs, effects, seconds = RUNS[kind], [], []
        for _ in range(runs):
            plant(folder, guilty := places.randrange(16), GUILTY[kind])
            began = time.monotonic()
            result = ptiming.diagnose(call, imports=["innocent"], progress=False)
            seconds.append(time.monotonic() - began)
            blamed = [f for f in result.findings if f.code == "import-slowdown"]
            if [(f.message.split()[1], f.confirmed) for f in blamed] == [(f"dep{guilty},", True)]:
                effects.append(blamed[0].effect)
            else:
                print(result, file=sys.stderr)
        row(kind, f"{len(effects)} of {runs}", span(effects), f"{max(seconds):.0f} s")


def harmless(folder):
    header("Harmless", "Blamed", "Cleared")
    plant(folder)
    call = mlp()
    steps = [ptiming.diagnose(call, between=step, budget=3) for step in HARMLESS_STEPS * 8]
    imports = [ptiming.diagnose(call, imports=[name], budget=60) for name in HARMLESS_IMPORTS]
    for kind, code, results in (
        ("Steps", "harness-gap", steps),
        ("Imports", "import-slowdown", imports),
    ):
        blamed = sum(any(f.code == code for f in result.findings) for result in results)
        cleared = sum(
            any((t.code, t.outcome) == (code, "cleared") for t in r.trials) for r in results
        )
        row(kind, f"{blamed} of {len(results)}", cleared)


def deep_copies():
    def sides():
        model, x = mlp_and_input()
        return model, copy.deepcopy(model), x

    header("A model against its deep copy", "The interval holds 1", "Median half-width")
    results = [ptiming.replicate(sides, 4, budget=0.5, progress=False) for _ in range(20)]
    held = sum(result.interval[0] <= 1 <= result.interval[1] for result in results)
    width = statistics.median((r.interval[1] - r.interval[0]) / 2 for r in results)
    row("`replicate`, 4 processes of 0.5 s", f"{held} of {len(results)}", f"{width:.1%}")


def page_faults():
    """The remedy is then applied as a user would, and timed by `replicate`."""

    def compiled():
        model, x = alexnet()
        return torch.compile(model), x

    header("AlexNet, batch 1, compiled", "Outcome", "Stated effect", "With the remedy as printed")
    model, x = compiled()
    result = ptiming.diagnose(model, args=x, progress=False)
    print(result, file=sys.stderr)
    for trial in (trial for trial in result.trials if trial.code == "page-faults"):
        remedies = " ".join(f.remedy for f in result.findings if f.code == "page-faults")
        cured = ptiming.Environment(variables=dict(re.findall(r"(MALLOC\w+)=(\d+)", remedies)))
        again = ptiming.replicate(compiled, 4, (ptiming.Environment(), cured), progress=False)
        stated = trial.effect and effect_with_range(trial.effect, trial.interval)
        row(trial.note, trial.outcome, stated, effect_with_range(again.speedup, again.interval))


def span(effects):
    return f"{min(effects):.2f}x to {max(effects):.2f}x" if effects else "-"


def main():
    with tempfile.TemporaryDirectory() as folder, mock.patch("sys.path", [folder, *sys.path]):
        audits()
        guilty_imports(Path(folder))
        harmless(Path(folder))
        deep_copies()
        page_faults()
