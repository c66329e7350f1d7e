"""python -m tests.cuda [pytest's arguments]: the tests of this folder, on the doubles."""

import sys

from tests.cuda.build import build
from tests.cuda.session import run_on_double

sys.exit(run_on_double(build(), sys.argv[1:] or ["tests/cuda"]).returncode)
