"""python -m tests.suite.slurm_cluster FOLDER: two real Slurm nodes, and a run that has bad luck.

It must be root of fresh network and process namespaces, whose end takes all that it started.
"""

import json
import os
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.helpers import LOOPBACK_UP
from tests.suite.conftest import rows
from tests.suite.test_processes import QUICK, await_, only, toy_path, waiter

CONFIGURATION = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmUser=root
AuthInfo=socket={home}/munge.socket
StateSaveLocation={home}/state
SlurmdSpoolDir={home}/spool-%n
SlurmctldPidFile={home}/controller.pid
SlurmdPidFile={home}/%n.pid
ProctrackType=proctrack/linuxproc
MpiDefault=none
SlurmdParameters=config_overrides
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SchedulerParameters=batch_sched_delay=0,sched_interval=1
ReturnToService=2
KillWait=2
NodeName=one NodeHostname={host} NodeAddr=127.0.0.1 Port=17001 CPUs=2
NodeName=two NodeHostname={host} NodeAddr=127.0.0.1 Port=17002 CPUs=2
PartitionName=all Nodes=one,two Default=YES State=UP
"""


def said(*command):
    return subprocess.run(command, capture_output=True, text=True).stdout.split()


def start_cluster(home):
    home.chmod(0o755)
    (home / "state").mkdir()
    (key := home / "munge.key").write_bytes(os.urandom(128))
    key.chmod(0o600)
    files = [f"--{name}-file={home}/munge.{name}" for name in ("key", "pid", "seed", "log")]
    subprocess.Popen(["munged", "-F", "--force", f"--socket={home}/munge.socket", *files])
    await_((home / "munge.socket").exists, 30)
    (home / "slurm.conf").write_text(CONFIGURATION.format(home=home, host=socket.gethostname()))
    os.environ["SLURM_CONF"] = str(home / "slurm.conf")
    for daemon in ["slurmctld"], ["slurmd", "-N", "one"], ["slurmd", "-N", "two"]:
        subprocess.Popen([*daemon, "-D"])
    await_(lambda: said("sinfo", "-hN", "-o%t") == ["idle", "idle"], 60)


def main():
    exec(LOOPBACK_UP)
    # glibc resolves nothing for a machine whose only address is the loopback's.
    subprocess.run(["ip", "address", "add", "192.0.2.1/32", "dev", "lo"], check=True)
    socket.sethostname("localhost")
    os.environ["PYTHONPATH"] = toy_path()
    os.chdir(sys.argv[1])
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as home:
        start_cluster(Path(home))
        Path("seen.json").write_text(json.dumps(have_bad_luck()))


def have_bad_luck():
    """The runner is killed while a task waits; it is started again; that task is cancelled."""
    command = [sys.executable, "-m", "ptiming", *QUICK, "--slurm", *only("waiting", "fine")]
    Path("wait").touch()
    with subprocess.Popen(command) as runner:
        waiter()
        await_(lambda: Path("out.csv").exists() and rows("out.csv"))
        runner.kill()
    task = next(one for one in said("squeue", "-hr", "-o%i") if one.endswith("_0"))
    (node,) = said("squeue", "-hr", f"-j{task}", "-o%N")
    seen = {"exclusive": said("squeue", "-hr", f"-j{task}", "-o%h"), "node": node}
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as runner:
        next(line for line in runner.stderr if "running waiting" in line)
        subprocess.run(["scancel", task], check=True)
        runner.communicate()
    seen["cancelled"] = runner.returncode, rows("out.csv")
    Path("wait").unlink()
    # As if the runner were itself a task of some array.
    inside = {"SLURM_JOB_ID": "77", "SLURM_ARRAY_JOB_ID": "76", "SLURM_ARRAY_TASK_ID": "1"}
    seen["resumed"] = subprocess.run(command, env=os.environ | inside).returncode, rows("out.csv")
    return seen


if __name__ == "__main__":
    main()
