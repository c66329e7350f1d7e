"""From what ran in a few passes to the statements that are worth switching off."""

import ast
import re
from collections import defaultdict
from collections.abc import Container, Iterator, Mapping, Sequence

from ptiming.isolation.audit.inside import kinds
from ptiming.isolation.audit.inside.switches import Tally
from ptiming.isolation.audit.records import Line, Scope, Site, Work
from ptiming.isolation.audit.source import line_of, names_in, source_of

_SHORTEST_GAP_NS = 40_000
_MOST_WORKS = 6  # Inside the windows, and between them.
_RESETS = re.compile(r"zero_grad|\w+_|shuffle|load_state_dict")


def steady_tallies(passes: Sequence[Mapping[Site, Tally]]) -> dict[Site, Tally]:
    """The quickest pass of each site that ran in all of them."""
    common = [site for site in passes[0] if all(site in one for one in passes)]
    return {site: min((one[site] for one in passes), key=lambda tally: tally.ns) for site in common}


def works_of(tallies: Mapping[Site, Tally], harness: Container[Scope]) -> list[Work]:
    groups = _overheads(tallies, harness), _gaps(tallies)
    ranked = (sorted(works, key=lambda work: -work.seconds)[:_MOST_WORKS] for works in groups)
    return [work for works in ranked for work in works]


def timed_line(tallies: Mapping[Site, Tally], harness: Container[Scope]) -> Line | None:
    """The innermost statement of the harness that holds the bulk of a window."""
    inside = {
        site: tally
        for site, tally in tallies.items()
        if site.is_inside
        and site.form == "statement"
        and tally.scope in harness
        and not tally.holds_a_read
    }
    outer = {site for tally in inside.values() for site in tally.within}
    leaves = inside.keys() - outer
    return _line(max(leaves, key=lambda site: inside[site].ns)) if leaves else None


def _overheads(tallies: Mapping[Site, Tally], harness: Container[Scope]) -> Iterator[Work]:
    by_line: dict[Line, dict[Site, Tally]] = defaultdict(dict)
    for site, tally in tallies.items():
        kind = tally.kind
        if kind is None or kind.name == kinds.SYNCHRONISING or tally.holds_a_read:
            continue
        if site.is_inside and (tally.scope in harness or not kind.may_be_workload):
            by_line[_line(site)][site] = tally
    for line, found in by_line.items():
        kind = max(found.values(), key=lambda tally: tally.ns).kind
        assert kind is not None
        seconds = sum(tally.ns for tally in found.values()) * 1e-9
        yield Work(line, tuple(found), kind.name, seconds, kind.may_be_workload)


def _gaps(tallies: Mapping[Site, Tally]) -> Iterator[Work]:
    """A helper is named only for what its own statements do not account for."""
    syncing = [t for t in tallies.values() if t.kind and t.kind.name == kinds.SYNCHRONISING]
    needed = {site for tally in syncing for site in tally.within}
    slow = {
        site: tally
        for site, tally in tallies.items()
        if site.form == "statement"
        and not (site.is_inside or tally.holds_a_read or site in needed)
        and tally.ns > _SHORTEST_GAP_NS * tally.runs
    }
    for site, tally in slow.items():
        inner = [other for other in slow.values() if site in other.within]
        if tally.ns > 2 * sum(other.ns for other in inner):
            seconds = tally.ns / tally.runs * 1e-9
            prepares = any(map(_prepares_inputs, (site, *(tally.within & slow.keys()))))
            yield Work(_line(site), (site,), "", seconds, prepares_inputs=prepares)


def _prepares_inputs(site: Site) -> bool:
    """Without such a statement the timed call would do other work, so only its length is tried."""
    source = source_of(site.node.file)
    statement = source.statement(site.node.span[0])
    if isinstance(statement, ast.Expr):
        callee = getattr(statement.value, "func", None)
        return isinstance(callee, ast.Attribute) and bool(_RESETS.fullmatch(callee.attr))
    if not isinstance(statement, ast.Assign | ast.AnnAssign):
        return isinstance(statement, ast.Return)
    outermost = [*source.lineage(statement)][-1]
    used = names_in([source.parents.get(outermost, outermost)], ast.Load)
    stored = names_in([statement], ast.Store)
    return not stored or any(name in used for name in stored)


def _line(site: Site) -> Line:
    return line_of(site.node.file, site.node.span[0])
