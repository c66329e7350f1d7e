import os
import subprocess
import sys

import pytest

import ptiming

TARGET = """
import argparse, dataclasses, os, sys
from neighbour import double

argparse.ArgumentParser().parse_args()

@dataclasses.dataclass
class Config:
    size: "int" = 3

def pair(): return int, int
def with_args(): return double, lambda x: x + x, (Config().size,)
def wanders(): os.chdir("/"); return pair()
def one(): return int
def results(): return int, 3
def needs_argument(size): return pair()
def raises(): return int, lambda: int("x")
def exits(): sys.exit(0)
def interrupted():
    def call(): raise KeyboardInterrupt
    return call, call

if __name__ == "__main__":
    raise SystemExit("the main block ran")
"""


@pytest.fixture
def command(tmp_path):
    folder = tmp_path / "my work"
    folder.mkdir()
    (folder / "sides.py").write_bytes(TARGET.replace("\n", "\r\n").encode("utf-8-sig"))
    (folder / "neighbour.py").write_text("def double(x): return 2 * x")
    (folder / "broken.py").write_text("def pair(:")

    def command(target, *flags, **environment):
        line = [sys.executable, "-m", "ptiming", "compare", f"my work/{target}", "--budget=.02"]
        return subprocess.run(
            [*line, *flags],
            cwd=tmp_path,
            env=os.environ | environment,
            capture_output=True,
            text=True,
        )

    return command


@pytest.mark.parametrize("name", ["pair", "with_args", "wanders"])
def test_compare_prints_the_report_and_saves_it(command, tmp_path, name):
    done = command(f"sides.py:{name}", "--json", "out.json")
    assert (done.returncode, done.stderr) == (0, "")
    assert "outputs match" in done.stdout
    assert done.stdout == f"{ptiming.load(tmp_path / 'out.json')}\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["sides.py"], "must be FILE.py:NAME"),
        (["missing.py:pair"], "there is no file"),
        (["broken.py:pair"], "line 1"),
        (["sides.py:pairs"], "did you mean pair?"),
        (["sides.py:one"], "must return (baseline, candidate)"),
        (["sides.py:results"], "candidate must be callable"),
        (["sides.py:needs_argument"], "a function of no arguments"),
        (["sides.py:raises", "--confidence", "95"], "confidence must be"),
        (["sides.py:raises", "--json", "nowhere/out.json"], "there is no directory"),
        (["sides.py:raises", "--json", "."], "is a directory"),
    ],
)
def test_bad_input_gets_one_line_and_status_2(command, arguments, message):
    done = command(*arguments)
    assert (done.returncode, done.stdout) == (2, "")
    [line] = done.stderr.splitlines()
    assert message in line


@pytest.mark.parametrize(
    ("name", "status", "message"),
    [
        ("raises", 1, "raised by candidate"),
        ("exits", 1, "SystemExit"),
        ("interrupted", 130, "interrupted"),
    ],
)
def test_a_failed_run_says_why(command, name, status, message):
    done = command(f"sides.py:{name}")
    assert done.returncode == status
    assert message in done.stderr


def test_an_ascii_terminal_still_gets_the_report(command):
    assert "per call" in command("sides.py:pair", PYTHONIOENCODING="ascii").stdout
