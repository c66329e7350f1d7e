"""The run's CSVs and its dashboard JSON. Each is always whole, and is replaced atomically."""

import itertools
import time
from collections.abc import Iterator
from pathlib import Path

from ptiming.data.atomic import write_atomically
from ptiming.data.errors import UsageError
from ptiming.suite.columns import columns_for, filler, merged, row_for
from ptiming.suite.dashboard import OPENING, records_for
from ptiming.suite.flags import Options
from ptiming.suite.jobs import Job, Outcome, Places, Row
from ptiming.suite.journal import Journal
from ptiming.suite.lists import Speedups
from ptiming.suite.options import adds_rows
from ptiming.suite.sheets import begins_with, csv_line, read_records

TABLES = {
    "_compilation_metrics.csv": ["dev", "name", "batch_size"],
    "_graph_breaks.csv": ["model", "reason", "user_stack"],
    "_graph_breaks_deduped.csv": ["model", "reason", "user_stack"],
    "_stats.csv": ["dev", "name", "batch_size", "total_aot_graphs", "ok_aot_graphs"],
}
# A thousand models make some 100 MB of JSON, which must not be written a thousand times.
_REST_PER_WRITING = 50
KEPT = "kept"  # In a journal whose copies of the earlier files still hold.


class Outputs:
    def __init__(self, options: Options, places: Places, journal: Journal, jobs: list[Job]) -> None:
        self.rows: dict[Job, Row] = {}
        self._options, self._places, self._journal, self._jobs = options, places, journal, jobs
        self._outcomes: dict[Job, Outcome] = {}
        if not (journal.read(KEPT) and places.csv.exists()):
            self._keep_earlier()
        self._earlier = {ending: self._earlier_rows(ending) for ending in ("", *TABLES)}
        self._columns = merged(columns_for(options), list(next(iter(self._earlier[""]), ())))
        self._lines: dict[Job, str] = {}
        self._due = 0.0

    def add(self, job: Job, outcome: Outcome, speedups: Speedups | None) -> None:
        self._outcomes[job] = outcome
        earlier = speedups.of(job) if speedups else None
        self.rows[job] = row = row_for(job, outcome, self._options, earlier)
        self._lines[job] = _line(self._columns, row)

    def write(self, is_last: bool) -> None:
        earlier = (_line(self._columns, row) for row in self._earlier[""])
        own = (self._lines[job] for job in self._done())
        write_atomically(self._places.csv, itertools.chain([csv_line(self._columns)], earlier, own))
        if is_last or time.monotonic() >= self._due:
            began = time.monotonic()
            write_atomically(self._places.beside(".json"), self._dashboard())
            for ending in TABLES:
                self._write_table(ending)
            self._due = began + _REST_PER_WRITING * (time.monotonic() - began)

    def _keep_earlier(self) -> None:
        """Copies the files as they were before this run, less any rows that it is to resume."""
        tag, journal = self._options.tag or "", self._journal
        resumed = {(job.device, job.model.name, tag) for job in self._jobs if journal.outcome(job)}
        for ending in "", ".json", *TABLES:
            path = self._places.beside(ending) if ending else self._places.csv
            copy = journal.folder / f"earlier{ending}"
            copy.unlink(missing_ok=True)
            if adds_rows(self._options) and _has_content(path):
                copy.write_bytes(path.read_bytes())
        if resumed and (rows := self._earlier_rows("")):
            kept = [
                one
                for one in rows
                if (one.get("dev"), one["name"], one.get("tag", "")) not in resumed
            ]
            lines = [csv_line(rows[0]), *(_line(list(rows[0]), row) for row in kept)]
            write_atomically(journal.folder / "earlier", lines)
        journal.write(KEPT, True)

    def _done(self) -> Iterator[Job]:
        return (job for job in self._jobs if job in self.rows)

    def _dashboard(self) -> Iterator[str]:
        if (earlier := self._journal.folder / "earlier.json").exists():
            with earlier.open(encoding="utf-8", errors="replace") as lines:
                yield from (line.rstrip("\n") + "\n" for line in lines)
        for job in self._done():
            yield records_for(self.rows[job], job.device, self._options, self._places.csv.name)

    def _write_table(self, ending: str) -> None:
        own = (row for job in self._done() for row in self._outcomes[job].tables.get(ending, ()))
        rows = [*self._earlier[ending], *own]
        path = self._places.beside(ending)
        if rows or path.exists():
            columns = list(dict.fromkeys(itertools.chain(TABLES[ending], *rows)))
            write_atomically(path, [csv_line(columns), *(_line(columns, row) for row in rows)])

    def _earlier_rows(self, ending: str) -> list[Row]:
        if not (path := self._journal.folder / f"earlier{ending}").exists():
            return []
        return [dict(row) for _, row in read_records(path, ["name"], as_written=bool(ending))]


def refuse_to_spoil(options: Options, places: Places) -> None:
    """Files that have our names and are someone else's."""
    if adds_rows(options) and _has_content(places.csv):
        read_records(places.csv, ["name"])
    openings = {ending: ",".join(columns) for ending, columns in TABLES.items()}
    for ending, opening in {".json": OPENING, **openings}.items():
        path = places.beside(ending)
        if path.is_dir() or (_has_content(path) and not begins_with(path, opening)):
            raise UsageError(f"{path} is some other file, and would be replaced; change --output")


def _has_content(path: Path) -> bool:
    return path.is_file() and path.stat().st_size > 0


def _line(columns: list[str], row: Row) -> str:
    return csv_line(row.get(column, filler(column)) for column in columns)
