"""Notices what torch compiles after the first calls."""

from ptiming.data.inspection import Recompile
from ptiming.torch_adapter import compiler


class CompileWatch:
    def __init__(self) -> None:
        self._count = compiler.compile_count()
        self._limit_hits = compiler.limit_hits()
        self._latest = compiler.latest_compiles()[-1:]

    def catch_up(self) -> tuple[int, list[Recompile]]:
        """Since this was last asked: a number that is 0 if nothing compiled, and what did."""
        if (rise := compiler.compile_count() - self._count) == 0:
            return 0, []
        records, hit_limit = compiler.latest_compiles(), compiler.limit_hits() > self._limit_hits
        seen = [
            place
            for place, record in enumerate(records)
            if any(record is old for old in self._latest)
        ]
        fresh = filter(None, map(compiler.describe_compile, records[seen[-1] + 1 if seen else 0 :]))
        found = [Recompile(place, reason, hit_limit) for place, reason in fresh]
        self._count += rise
        self._limit_hits, self._latest = compiler.limit_hits(), records[-1:]
        return abs(rise), found or [Recompile("", "", hit_limit)]
