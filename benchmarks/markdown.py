"""Outcomes as the table of docs/performance.md."""

import os
import platform
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path

from benchmarks.contest import FASTEST, OURS, Outcome

HEADER = ("row", "workload", "tenfold (s)", "peers (s)", "lead (target)", "accuracy", "result")


def render(outcomes: Sequence[Outcome], threads: int) -> str:
    lines = [HEADER, ("---",) * len(HEADER), *map(cells, outcomes)]
    parts = [_setting(threads), "\n".join(f"| {' | '.join(line)} |" for line in lines)]
    if any(outcome.scaled for outcome in outcomes):
        parts.append("~ is scaled from a shorter run.")
    absent = {name: reason for outcome in outcomes for name, reason in outcome.absent.items()}
    parts += [f"{name} did not run: {reason}" for name, reason in absent.items()]
    missed = [outcome.row.name for outcome in outcomes if verdict(outcome) == "missed"]
    parts.append(f"Targets missed: {', '.join(missed) or 'none'}.")
    return "\n\n".join(parts)


def verdict(outcome: Outcome) -> str:
    """A target is met only if its peer ran and the accuracy condition was checked."""
    if outcome.skipped:
        return f"skipped: {outcome.skipped}"
    checks = [outcome.accurate]
    for peer, target in outcome.row.targets.items():
        lead = outcome.lead(peer)
        checks.append(None if lead is None else lead >= target)
    return "missed" if False in checks else "not judged" if None in checks else "met"


def cells(outcome: Outcome) -> tuple[str, ...]:
    row = outcome.row
    if outcome.skipped:
        return (row.name, row.workload, "", "", "", "", verdict(outcome))
    times = {
        name: f"{'~' * (name in outcome.scaled)}{seconds:,.0f}"
        if seconds >= 100
        else f"{'~' * (name in outcome.scaled)}{seconds:.3g}"
        for name, seconds in sorted(outcome.seconds.items(), key=lambda item: item[1])
    }
    ours = times.pop(OURS)
    leads = [
        f"{lead:.{1 if lead > 1 else 2}f}× {next(iter(times)) if peer == FASTEST else peer} ({target:.2g}×)"
        for peer, target in row.targets.items()
        if (lead := outcome.lead(peer)) is not None
    ]
    peers = ", ".join(f"{name} {seconds}" for name, seconds in times.items())
    return (row.name, row.workload, ours, peers, "; ".join(leads), outcome.accuracy, verdict(outcome))


def _setting(threads: int) -> str:
    versions = ", ".join(f"{name} {metadata.version(name)}" for name in ("numpy", "numba", "scikit-learn"))
    return (
        f"{_processor()}, {os.cpu_count()} cores, {platform.system()}; Python {platform.python_version()}, "
        f"{versions}. {threads} thread{'s' * (threads > 1)}. Times are medians of interleaved runs after a "
        "warm-up (the slowest peers run once), and a lead is a peer's time divided by tenfold's."
    )


def _processor() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.processor() or platform.machine())
