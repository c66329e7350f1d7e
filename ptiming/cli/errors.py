class UsageError(Exception):
    """Bad input on the command line: one line for the user, and no traceback."""
