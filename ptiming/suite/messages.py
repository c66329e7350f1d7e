"""Lines for stderr. A run goes on when nobody reads them."""

import sys

from ptiming.data.streams import abandon
from ptiming.data.units import printable


def tell(line: str) -> None:
    try:
        print(printable(line), file=sys.stderr, flush=True)
    except OSError:
        abandon(sys.stderr)


def note(text: str) -> None:
    tell(f"ptiming: note: {text}")
