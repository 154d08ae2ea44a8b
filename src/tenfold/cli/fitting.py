"""What `tenfold fit` does. It is apart from the other actions, which need not load the report's libraries."""

from typing import Any

from tenfold.api import study
from tenfold.api.outputs import FILES
from tenfold.cli.terminal import announce_compiling, list_findings, progress_bar, say, show
from tenfold.findings import collecting, relay
from tenfold.report import words


def fit(reading: dict[str, Any], **settings: Any) -> None:
    announce_compiling()
    with collecting() as findings, progress_bar() as progress:
        done = study.fit(**settings, **reading, progress=progress)
    results = done.results
    relay(finding for finding in findings if finding not in results.findings)
    say(words.rows_used(results), "bold")
    say(words.split(results))
    say()
    list_findings(results.findings)
    show(words.leaderboard_table(results))
    say()
    say(words.headline(results), "bold")
    for sentence in words.alternatives(results):
        say(sentence)
    say()
    show(done.assessment)
    say()
    say(f"Wrote {', '.join(FILES)} in {settings['out']}")
