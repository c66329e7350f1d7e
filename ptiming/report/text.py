"""Reports for a terminal."""

import io
from collections.abc import Mapping, Sequence

from rich.console import Console, Group, RenderableType
from rich.table import Table
from rich.text import Text

from ptiming.data.checkup import Check
from ptiming.data.finding import Finding
from ptiming.data.summary import ComparisonSummary, Conditions, MeasurementSummary, Summary, Timing
from ptiming.data.units import duration, factor, percent
from ptiming.report import gpu, layout, wording
from ptiming.report.layout import indented, line

_WIDTH = 100
_VERDICT_STYLES = {"faster": "green", "slower": "red", "equivalent": "", "undecided": "yellow"}
_STATUS_STYLES = {"ok": "green", "note": "dim", "warn": "yellow"}


def comparison_report(summary: ComparisonSummary) -> RenderableType:
    headline = line(
        _warning(summary),
        (wording.answer(summary), f"bold {_VERDICT_STYLES[summary.verdict]}"),
        (f"  {wording.answer_interval(summary)}", ""),
    )
    headline.no_wrap, headline.overflow = True, "ignore"  # The answer stays on one line.
    timings = [summary.baseline, summary.candidate]
    body: list[RenderableType] = [
        _times(summary.conditions, timings),
        layout.facts(wording.comparison_facts(summary)),
        *_notes(summary.conditions, timings),
    ]
    if note := wording.dtype_note(summary):
        body.append(line((note, "")))
    if advice := wording.advice(summary):
        body.append(line((advice, "yellow")))
    explanations = [("slower by", wording.why_slower(summary)), *_variation(summary)]
    processes = summary.conditions.processes
    if processes is not None:
        body += [line((note, "")) for note in wording.environment_notes(summary, processes)]
        explanations = [explanations[0], ("processes", wording.scatter(processes))]
    body += layout.findings(summary.findings, explanations)
    body += layout.failures(processes.failures if processes else ())
    return Group(headline, indented(*body))


def measurement_report(summary: MeasurementSummary) -> RenderableType:
    sentence, interval = wording.measurement_answer(summary)
    conditions, timings = summary.conditions, [summary.timing]
    facts = layout.facts(wording.run_facts(conditions, summary.timing, "sample"))
    body: list[RenderableType] = [_times(conditions, timings), facts, *_notes(conditions, timings)]
    return Group(
        line(_warning(summary), (sentence, "bold"), (f"  {interval}", "")),
        indented(*body, *layout.findings(summary.findings, _variation(summary))),
    )


def comparisons_report(summaries: Mapping[str, ComparisonSummary]) -> RenderableType:
    first = next(iter(summaries.values()))
    baseline, conditions = first.baseline, first.conditions
    level = percent(conditions.settings.confidence)
    times = _time_header(conditions), *gpu.headers(conditions), "first call"
    table = _table(*times, "speedup", f"{level}, this process", "verdict")

    def cells(timing: Timing) -> list[str]:
        others = gpu.cells(conditions, timing)
        return [timing.name, duration(timing.median), *others, duration(timing.first_call)]

    _add_row(table, *cells(baseline))
    notes = _notes(conditions, [baseline, *(summary.candidate for summary in summaries.values())])
    for name, summary in summaries.items():
        verdict = line(_warning(summary), (summary.verdict, _VERDICT_STYLES[summary.verdict]))
        figures = wording.speedup_figures(summary.estimate)
        _add_row(table, *cells(summary.candidate), *figures, verdict)
        if note := _candidate_note(summary):
            notes.append(line((f"{name}: {note}", "")))

    facts = wording.run_facts(conditions, baseline, "pair")
    checks = {wording.outputs(summary) for summary in summaries.values()}
    if len(checks) == 1:
        facts.insert(0, checks.pop())
    # The baseline's findings and the machine's come with every candidate: give each once.
    findings: dict[object, Finding] = {}
    for name, summary in summaries.items():
        for finding in summary.findings:
            findings.setdefault((finding.code, finding.side != "candidate" or name), finding)
    return indented(table, layout.facts(facts), *notes, *layout.findings(tuple(findings.values())))


def checkup_report(checks: Sequence[Check]) -> RenderableType:
    troubled = [check.topic for check in checks if check.status == "warn"]
    headline = (
        f"these may spoil a measurement: {', '.join(troubled)}"
        if troubled
        else "this machine is fit to measure"
    )
    grid = Table.grid(padding=(0, 2))
    grid.add_column(no_wrap=True)
    grid.add_column(no_wrap=True, style="bold")
    grid.add_column(overflow="fold")
    for check in checks:
        lines = [(check.evidence, ""), (check.remedy, "dim")]
        grid.add_row(
            line((check.status, _STATUS_STYLES[check.status])),
            line((check.topic, "")),
            Group(*(line(part) for part in lines if part[0])),
        )
    return Group(line((headline, "bold yellow" if troubled else "bold green")), indented(grid))


def plain(report: RenderableType) -> str:
    file = io.StringIO()
    Console(
        file=file, width=_WIDTH, color_system=None, force_jupyter=False, legacy_windows=False
    ).print(report, crop=False)
    return "\n".join(line.rstrip() for line in file.getvalue().splitlines())


def _candidate_note(summary: ComparisonSummary) -> str:
    parts = []
    if summary.total_disagrees != "no":
        parts.append(f"{factor(summary.total_speedup)} in total.")
    if payback := wording.payback(summary):
        parts.append(f"{payback.capitalize()}.")
    if summary.outputs.status == "not comparable":
        parts.append(f"Outputs not comparable: {summary.outputs.detail}.")
    return " ".join([*parts, wording.advice(summary)]).strip()


def _warning(summary: Summary) -> tuple[str, str]:
    warning = wording.warning(summary)
    return f"{warning}; " if warning else "", "bold red"


def _time_header(conditions: Conditions) -> str:
    return "device" if conditions.settings.clock == "device" else "per call"


def _times(conditions: Conditions, timings: Sequence[Timing]) -> Table:
    counts_faults = timings[0].faults_per_call is not None
    headers = _time_header(conditions), "mean", *gpu.headers(conditions), "first call"
    graphs = [timing.side.graphs for timing in timings]
    counts_graphs = any(one and (one.count or one.why_none or one.over_limit) for one in graphs)
    table = _table(*headers, *["graphs"] * counts_graphs, *["faults/call"] * counts_faults)
    for timing, ran in zip(timings, graphs, strict=True):
        counts = ["-" if ran is None else f"{ran.count:,}"] * counts_graphs
        times = duration(timing.median), duration(timing.mean), *gpu.cells(conditions, timing)
        faults = [f"{timing.faults_per_call:,.0f}"] if counts_faults else []
        _add_row(table, timing.name, *times, duration(timing.first_call), *counts, *faults)
    return table


def _notes(conditions: Conditions, timings: Sequence[Timing]) -> list[Text]:
    notes = *gpu.notes(conditions, timings), *wording.unavailable_notes(conditions)
    return [line((note, "")) for note in notes]


def _variation(summary: Summary) -> list[tuple[str, str]]:
    margin = max(summary.conditions.settings.margin, 0.01)
    return [("variation", wording.variation(timing, margin)) for timing in summary.sides.values()]


def _table(*headers: str) -> Table:
    table = Table(box=None, padding=(0, 0, 0, 3), pad_edge=False, header_style="dim")
    table.add_column(overflow="fold")
    for header in headers:
        table.add_column(header, justify="left" if header == "verdict" else "right", no_wrap=True)
    return table


def _add_row(table: Table, *cells: str | Text) -> None:
    table.add_row(*(line((cell, "")) if isinstance(cell, str) else cell for cell in cells))
