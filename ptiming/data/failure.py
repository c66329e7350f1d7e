"""How a child process went wrong."""

import textwrap
from dataclasses import dataclass

from ptiming.data.units import printable


@dataclass(frozen=True)
class Failure:
    process: str
    what: str
    status: int  # Below 0, the signal that ended it.
    stderr: str  # Its last lines.

    @property
    def headline(self) -> str:
        return f"{self.process} {self.what}" + (". Its stderr ends:" if self.stderr else ".")

    def __str__(self) -> str:
        lines = "\n".join(map(printable, self.stderr.splitlines()))
        return f"{printable(self.headline)}\n{textwrap.indent(lines, '    ')}".rstrip()
