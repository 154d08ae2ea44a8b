"""What a row of the table is, and how it is timed."""

import gc
import statistics
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any, NamedTuple

OURS = "tenfold"
# As a key of `Row.targets`: whichever peer turns out fastest.
FASTEST = "fastest"
# An entry is not run again if that would take it past this many seconds.
SECONDS_PER_ENTRY = 8.0


class Unavailable(Exception):
    """A peer or a table is not on this machine. The message says why."""


class Timed(NamedTuple):
    """What a run returns if it keeps its own time, as one in another process must."""

    seconds: float
    result: Any


@dataclass(frozen=True)
class Entry:
    """One contestant. Only `run` is timed; `score` turns its last result into what the judge compares.

    `warm_up` is a cheaper stand-in for the untimed first run. A very slow peer may run a part of the work,
    and have its time multiplied by `scale`; the table marks it.
    """

    run: Callable[[], Any]
    score: Callable[[Any], Any] | None = None
    warm_up: Callable[[], Any] | None = None
    scale: float = 1.0


@dataclass(frozen=True)
class Contest:
    """Entries on the same data. A peer is made on demand, so that it can import its library then.

    `judge` takes our score and those of the peers that ran and have one. It returns whether the accuracy
    condition holds (None if the peer that it needs did not run), and the figures in words.
    """

    ours: Entry
    peers: dict[str, Callable[[], Entry]]
    judge: Callable[[Any, dict[str, Any]], tuple[bool | None, str]] | None = None


@dataclass(frozen=True)
class Row:
    """`prepare` takes the number of threads. `targets` are the least ratios of a peer's time to ours."""

    name: str
    workload: str
    prepare: Callable[[int], Contest]
    targets: dict[str, float]


@dataclass
class Outcome:
    row: Row
    seconds: dict[str, float] = field(default_factory=dict)
    scaled: set[str] = field(default_factory=set)
    absent: dict[str, str] = field(default_factory=dict)
    accurate: bool | None = True
    accuracy: str = ""
    skipped: str = ""

    def lead(self, peer: str) -> float | None:
        """A peer's time divided by ours, if it ran."""
        peers = {name: seconds for name, seconds in self.seconds.items() if name != OURS}
        seconds = min(peers.values(), default=None) if peer == FASTEST else peers.get(peer)
        return None if seconds is None else seconds / self.seconds[OURS]


def hold(row: Row, threads: int, repeats: int, peers: Collection[str] | None) -> Outcome:
    """Warm every entry up, and then take the median of interleaved runs. `peers=None` is all of them."""
    outcome = Outcome(row)
    try:
        contest = row.prepare(threads)
    except (ImportError, Unavailable) as error:
        outcome.skipped = str(error)
        return outcome
    entries = {OURS: _warmed(contest.ours)}
    for name, make in contest.peers.items():
        if peers is None or name in peers:
            try:
                entries[name] = _warmed(make())
            except (ImportError, Unavailable) as error:
                outcome.absent[name] = str(error)
    times: dict[str, list[float]] = {name: [] for name in entries}
    results = {}
    for _ in range(repeats):
        for name, entry in entries.items():
            past = times[name]
            if (
                not past
                or sum(past) + past[-1] <= SECONDS_PER_ENTRY
                or (name == OURS and len(past) < 3 and past[-1] < SECONDS_PER_ENTRY)
            ):
                seconds, results[name] = _time(entry)
                past.append(seconds)
    outcome.seconds = {name: statistics.median(times[name]) * entry.scale for name, entry in entries.items()}
    outcome.scaled = {name for name, entry in entries.items() if entry.scale != 1}
    if contest.judge is not None:
        scores = {name: entry.score(results[name]) for name, entry in entries.items() if entry.score}
        accurate, outcome.accuracy = contest.judge(scores.pop(OURS), scores)
        outcome.accurate = None if accurate is None else bool(accurate)
    return outcome


def _warmed(entry: Entry) -> Entry:
    (entry.warm_up or entry.run)()
    return entry


def _time(entry: Entry) -> Timed:
    gc.collect()
    start = time.perf_counter()
    result = entry.run()
    return result if isinstance(result, Timed) else Timed(time.perf_counter() - start, result)
