"""Runs pytest in a process of its own, since the sanitizers and the library path come first."""

import importlib.util
import os
import subprocess
import sys


def run_on_double(built, arguments, core="virtual-clock", **options):
    """`core` is a folder of the build, or None for the installed extension."""
    from tests.cuda.build import sanitizer_environment
    from tools.nvidia import ROOT

    environment = os.environ | sanitizer_environment()
    environment |= {"PTIMING_DOUBLE": str(built), "LD_LIBRARY_PATH": str(built / "cuda-13.0")}
    environment["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    extension = str(built / core / "_core.so") if core else ""
    command = [sys.executable, "-m", __name__, extension, "-p", "no:cacheprovider", *arguments]
    return subprocess.run(command, env=environment, cwd=ROOT, text=True, **options)


if __name__ == "__main__":
    if sys.argv[1]:
        spec = importlib.util.spec_from_file_location("ptiming._core", sys.argv[1])
        sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[spec.name])

    import pytest

    # Not at the level of descriptors: a sanitizer's report would die with the process.
    sys.exit(pytest.main(["--capture=sys", *sys.argv[2:]]))
