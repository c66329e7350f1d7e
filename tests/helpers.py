import subprocess
import sys
import textwrap


def codes(result):
    return [finding.code for finding in result.findings]


def prose(result):
    """The report on one line."""
    return " ".join(str(result).split())


def holds(result, truth):
    return result.interval[0] <= truth <= result.interval[1]


def stalling(machine, seconds, every=50, times=100):
    return machine.scripted(lambda n: seconds * (1 + times * (n % every == 0)))


def run_python(source, python=sys.executable, cwd=None):
    """What a fresh interpreter prints."""
    done = subprocess.run(
        [python, "-c", textwrap.dedent(source)], cwd=cwd, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()
