"""Real processes that crash, hang, are killed, or work together."""

import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from ptiming.cli import main
from tests.helpers import ALONE, LOOPBACK_UP, can_be_alone
from tests.suite.conftest import names, rows

pytestmark = pytest.mark.slow

MODELS = Path(__file__).with_name("models.py")
QUICK = ["run", "--performance", "--inference", "--nothing", "-n1", "-t1", "--output", "out.csv"]


def only(*classes):
    return [f"--only=path:{MODELS},class:{name}" for name in classes]


def await_(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_deaths_get_rows_and_a_killed_run_resumes():
    Path("wait").touch()
    command = [*QUICK, *only("Crashing", "Killed", "Waiting")]
    with subprocess.Popen([sys.executable, "-m", "ptiming", *command]) as runner:
        try:
            await_(Path("nodes.log").exists)
        finally:
            runner.kill()
    assert names("out.csv") == ["Crashing", "Killed"]
    Path("wait").unlink()
    assert main(command) == 1
    assert Path("loads.log").read_text().split() == ["Crashing", "Killed", "Waiting", "Waiting"]
    assert [row["status"] for row in rows("out.csv")] == ["fail_to_run", "OOM", "pass"]
    assert "SIGSEGV" in rows("out.csv")[0]["reason"]


def test_a_timeout():
    Path("wait").touch()
    assert main([*QUICK, "--timeout", "0.5", *only("Waiting")]) == 1
    assert rows("out.csv")[0]["status"] == "timeout"


def test_a_search_writes_a_batch_size_file():
    command = [word for word in QUICK if word != "--nothing"]
    assert main([*command, "--find-batch-sizes", "--batch-size=4", *only("Greedy")]) == 0
    assert Path("out.csv").read_text().splitlines()[1].startswith("Greedy,2,")


def test_a_warm_start_follows_a_cold_one_in_a_cache_of_their_own(monkeypatch):
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", os.fspath(Path("mine").absolute()))
    Path("cached.py").write_text(
        "import os\nfrom tests.suite.models import Fine as Cached\n"
        "print(os.environ['TORCHINDUCTOR_CACHE_DIR'], file=open('caches.log', 'a'), flush=True)"
    )
    assert main([*QUICK, "--warm-start-latency", "--only=path:cached.py,class:Cached"]) == 0
    cold, warm = Path("caches.log").read_text().splitlines()
    assert cold == warm != os.environ["TORCHINDUCTOR_CACHE_DIR"]
    assert names("out.csv") == ["Cached"]


@pytest.mark.skipif(not can_be_alone(), reason="needs a network namespace")
def test_ddp_with_gloo():
    flags = ["run", "--performance", "--training", "--backend=aot_eager", "--ddp", "--multiprocess"]
    source = f"{LOOPBACK_UP}\nimport sys, ptiming.cli\nsys.exit(ptiming.cli.main())"
    command = [*ALONE, sys.executable, "-c", source, *flags, "-n5", "-dcpu", *only("Fine")]
    subprocess.run(command, check=True, timeout=300)
    assert rows("speedup_aot_eager.csv")[0]["status"] == "pass"
    result = Path("speedup_aot_eager.ptiming/Fine-cpu.json").read_text()
    assert '"members": [0, 1]' in result
