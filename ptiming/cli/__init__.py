"""The `ptiming` command. Exit status: 0 done, 1 the run failed, 2 bad usage or input."""

import argparse
import sys
import traceback
from collections.abc import Sequence

from ptiming.cli import audit, compare, doctor, report, run
from ptiming.data.errors import UsageError
from ptiming.data.units import printable
from ptiming.isolation.children.child import ChildError

_COMMANDS = {"compare": compare, "run": run, "audit": audit, "report": report, "doctor": doctor}
_INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="ptiming", description="Is it faster, by how much, and can you trust the number?"
    )
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, command in _COMMANDS.items():
        command.add_to(commands.add_parser(name, help=command.HELP, description=command.HELP))
    options = parser.parse_args(argv)
    try:
        return options.run(options) or 0
    except UsageError as error:
        print(f"ptiming: error: {printable(str(error))}", file=sys.stderr)
        return 2
    except ChildError as error:
        print(f"ptiming: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("ptiming: interrupted", file=sys.stderr)
        return _INTERRUPTED
    except (Exception, SystemExit):  # A target that exits has given no result, whatever its status.
        traceback.print_exc()
        return 1
