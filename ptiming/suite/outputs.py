"""The run's CSVs and its dashboard JSON. Each is always whole, and is replaced atomically."""

import itertools
import time
from collections.abc import Iterator

from ptiming.data.atomic import write_atomically
from ptiming.suite.columns import columns_for, filler, merged, row_for
from ptiming.suite.dashboard import records_for
from ptiming.suite.flags import Options
from ptiming.suite.jobs import Job, Outcome, Places, Row
from ptiming.suite.journal import Journal
from ptiming.suite.lists import Speedups
from ptiming.suite.sheets import csv_line, read_records

TABLES = {
    "_compilation_metrics.csv": ["dev", "name", "batch_size"],
    "_graph_breaks.csv": ["model", "reason", "user_stack"],
    "_graph_breaks_deduped.csv": ["model", "reason", "user_stack"],
    "_stats.csv": ["dev", "name", "batch_size", "total_aot_graphs", "ok_aot_graphs"],
}
# A thousand models make some 100 MB of JSON, which must not be written a thousand times.
_REST_PER_WRITING = 50


class Outputs:
    def __init__(self, options: Options, places: Places, journal: Journal, jobs: list[Job]) -> None:
        self.rows: dict[Job, Row] = {}
        self._options, self._places, self._journal, self._jobs = options, places, journal, jobs
        self._outcomes: dict[Job, Outcome] = {}
        self._earlier = {ending: self._earlier_rows(ending) for ending in ("", *TABLES)}
        self._columns = merged(columns_for(options), list(next(iter(self._earlier[""]), ())))
        self._lines: dict[Job, str] = {}
        self._due = 0.0

    @staticmethod
    def keep_earlier(options: Options, places: Places, journal: Journal) -> None:
        """As in PyTorch's harness, a run of named models adds to the files that are there."""
        if not (options.retain_output or options.only):
            return
        for ending in "", ".json", *TABLES:
            path = places.beside(ending) if ending else places.csv
            if path.is_file() and path.stat().st_size:
                if ending != ".json":  # Refuses a file that is not such a table.
                    read_records(path, TABLES.get(ending, ["name"])[:1])
                (journal.folder / f"earlier{ending}").write_bytes(path.read_bytes())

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
        return [dict(row) for _, row in read_records(path, TABLES.get(ending, ["name"])[:1])]


def _line(columns: list[str], row: Row) -> str:
    return csv_line(row.get(column, filler(column)) for column in columns)
