"""Lines for stderr. A run goes on when nobody reads them."""

import os
import sys

from ptiming.data.units import printable


def tell(line: str) -> None:
    try:
        print(printable(line), file=sys.stderr, flush=True)
    except OSError:  # Python would flush into it again at exit.
        with open(os.devnull, "wb") as nowhere:  # noqa: PTH123
            os.dup2(nowhere.fileno(), sys.stderr.fileno())


def note(text: str) -> None:
    tell(f"ptiming: note: {text}")
