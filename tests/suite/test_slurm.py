"""A real Slurm of two nodes, in namespaces of its own."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.helpers import ALONE, can_be_alone

ROOT = Path(__file__).parents[2]
PATH = os.environ["PATH"] + ":/usr/sbin"
PROGRAMS = "munged", "slurmctld", "slurmd", "sbatch", "ip"


@pytest.mark.slow
@pytest.mark.skipif(
    os.geteuid() or not (all(shutil.which(one, path=PATH) for one in PROGRAMS) and can_be_alone()),
    reason="needs root, namespaces, and Debian's slurmctld, slurmd, slurm-client and iproute2",
)
def test_tasks_survive_the_runner_and_a_cancelled_one_is_repeated(tmp_path):
    apart = [*ALONE, "--uts", "--pid", "--fork", "--mount-proc", "--kill-child"]
    command = [*apart, sys.executable, "-m", "tests.suite.slurm_cluster", tmp_path]
    subprocess.run(command, cwd=ROOT, env=os.environ | {"PATH": PATH}, check=True, timeout=400)
    seen = json.loads(Path("seen.json").read_text())
    assert seen["exclusive"] == ["NO"]  # Whether it may share its node.

    status, rows = seen["cancelled"]
    assert (status, [row["status"] for row in rows]) == (1, ["fail_to_run", "pass", "pass"])
    assert "was cancelled or lost" in rows[0]["reason"]
    status, later = seen["resumed"]
    assert (status, later[0]["status"], later[1:]) == (0, "pass", rows[1:])
    assert sorted(Path("loads.log").read_text().split()) == ["Also", "Fine", "Waiting", "Waiting"]
    assert Path("nodes.log").read_text().split()[0] == seen["node"]


def test_slurm_is_refused_where_there_is_none(suite, monkeypatch, capsys):
    monkeypatch.setenv("PATH", "")
    assert suite.run("--slurm") == 2
    assert "--slurm needs sbatch" in capsys.readouterr().err
