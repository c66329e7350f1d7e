"""Bad input, as against a failure of the user's code or of ours."""

_MARK = "_ptiming_bad_input"


class UsageError(ValueError):
    """The command line gives it one line, and no traceback."""


def mark_bad_input(error: Exception) -> None:
    vars(error)[_MARK] = True


def is_bad_input(error: BaseException) -> bool:
    return isinstance(error, UsageError) or _MARK in vars(error)
