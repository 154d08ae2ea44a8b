"""The report's page."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from tenfold import plots
from tenfold.report import words
from tenfold.report.figures import draw
from tenfold.study.results import Results


def render(results: Results) -> str:
    environment = Environment(
        loader=PackageLoader("tenfold.report", "."), autoescape=True, undefined=StrictUndefined
    )
    figure = draw(lambda ax: plots.leaderboard(results.leaderboard, ax=ax), "leaderboard")
    return environment.get_template("page.html").render(results=results, words=words, figure=figure)
