"""How every result shows itself. rich loads when one first does, not with ptiming."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.console import RenderableType


class Printable(ABC):
    @abstractmethod
    def __rich__(self) -> "RenderableType": ...

    def __str__(self) -> str:
        from ptiming.report.text import plain

        return plain(self.__rich__())

    def __repr__(self) -> str:
        """The report too: at a prompt or in a notebook, that is what one came for."""
        return str(self)
