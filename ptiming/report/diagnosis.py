"""The report of `diagnose` and of `ptiming audit`."""

from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.table import Table

from ptiming.data.diagnosis import Inquiry, Trial
from ptiming.data.units import counted, duration, effect_range, factor, listed, percent
from ptiming.report.layout import facts, failures, findings, indented, line

_STYLES = {"confirmed": "red", "cleared": "green", "undecided": "yellow", "untested": "yellow"}


def diagnosis_report(inquiry: Inquiry) -> RenderableType:
    cost = [counted(len(inquiry.trials), "trial"), duration(inquiry.seconds)]
    if inquiry.processes:
        cost.insert(1, counted(inquiry.processes, "process"))
    is_clean = not (inquiry.findings or inquiry.failures or _open_trials(inquiry))
    body = [
        *(line((text, "")) for text in inquiry.timed),
        facts(cost),
        *findings(inquiry.findings),
        *_trials(inquiry),
        *failures(inquiry.failures),
    ]
    headline = line((_headline(inquiry), "bold green" if is_clean else "bold yellow"))
    return Group(headline, indented(*body))


def _headline(inquiry: Inquiry) -> str:
    codes = list(dict.fromkeys(finding.code for finding in inquiry.findings))
    doubts = [
        f"{counted(count, noun)} {what}"
        for count, noun, what in (
            (_open_trials(inquiry), "trial", "left open"),
            (len(inquiry.failures), "process", "failed"),
        )
        if count
    ]
    answer = listed(codes) if codes else "nothing found" if doubts else "clean"
    return "; ".join([f"{inquiry.subject}: {answer}", *doubts])


def _open_trials(inquiry: Inquiry) -> int:
    return sum(trial.outcome in ("undecided", "untested") for trial in inquiry.trials)


def _trials(inquiry: Inquiry) -> list[RenderableType]:
    if not inquiry.trials:
        return []
    table = Table(box=None, padding=(0, 2, 0, 0), pad_edge=False, header_style="dim")
    table.add_column("trials", no_wrap=True)
    table.add_column("effect", justify="right", no_wrap=True)
    table.add_column(percent(inquiry.confidence), no_wrap=True)
    table.add_column(overflow="fold")
    for trial in inquiry.trials:
        table.add_row(*_cells(trial))
    return [Padding(table, (1, 0, 0, 0), expand=False)]


def _cells(trial: Trial) -> list[RenderableType]:
    return [
        line((trial.outcome, _STYLES[trial.outcome])),
        line(("" if trial.effect is None else factor(trial.effect), "")),
        line((effect_range(trial.interval), "")),
        line((trial.what, ""), (trial.note and f": {trial.note}", "dim")),
    ]
