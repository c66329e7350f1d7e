"""Bad input, as against a failure of the user's code or of ours."""

import difflib
from collections.abc import Iterable

_MARK = "_ptiming_bad_input"


class UsageError(ValueError):
    """The command line gives it one line, and no traceback."""


def mark_bad_input(error: Exception) -> None:
    """For an error that must keep its type on its way from a child, such as a TypeError."""
    vars(error)[_MARK] = True


def is_bad_input(error: BaseException) -> bool:
    return isinstance(error, UsageError) or _MARK in vars(error)


def nearest(name: str, known: Iterable[str], cutoff: float = 0.6) -> str:
    """The end of a message about an unknown name: a suggestion, or nothing."""
    by_lower = {one.lower(): one for one in known}
    found = difflib.get_close_matches(name.lower()[:200], by_lower, n=1, cutoff=cutoff)
    return f"; did you mean {by_lower[found[0]]}?" if found else ""
