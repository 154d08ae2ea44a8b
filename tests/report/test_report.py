import csv
import html
import io
import os
import re
import shutil
import subprocess
from html.parser import HTMLParser

import numpy as np
import pytest

import tenfold
from support import command, mixed_frame
from tenfold.findings import collecting

NAMES = {
    "a": "<script>alert(1)</script>",
    "b": "$x_1$",
    "region": "=1+1",
    "flag": "收盘价",
    "day": "\x1b[31m[bold]day",
}
CLASSES = {"p": "=2+2", "q": "<img src=x>"}
SECTIONS = [
    "trusted",
    "How well",
    "Which model",
    "go wrong",
    "What drives",
    "Why these",
    "own view",
    "Methods",
]


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.links, self.figure_text = [], [], []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name in ("src", "href", "xlink:href")]

    def handle_data(self, data):
        if self.tags and self.tags[-1] == "text":
            self.figure_text.append(data.strip())


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    """A run of every default model on a table whose names and classes look like markup and formulas."""
    out = tmp_path_factory.mktemp("hostile")
    frame = mixed_frame(classes=2).rename(columns=NAMES).replace({"y": CLASSES})
    frame.to_csv(out / "table.csv", index=False)
    result = command("fit", out / "table.csv", "--target", "y", "--out", out, "--folds", 2)
    assert result.exit_code == 0, result.stderr
    return out, result


def test_users_text_stays_text_in_the_report_and_its_figures(hostile):
    text = (hostile[0] / "report.html").read_text(encoding="utf-8")
    page = Page(text)
    assert "could not be drawn" not in text
    assert not {"script", "img"} & set(page.tags)
    assert {"$x_1$", "=1+1", "收盘价", "<img src=x>"} <= set(page.figure_text)
    assert all(link.startswith(("#", "data:")) for link in page.links)
    assert "\x1b" not in text


def test_users_text_stays_text_in_the_terminal_and_in_spreadsheets(hostile):
    out, result = hostile
    printed = (
        result.stdout
        + command("inspect", out / "model.tenfold").stdout
        + command("inspect", out / "table.csv").stdout
    )
    assert "\x1b" not in printed
    assert printed.count(r"\x1b[31m[bold]day") >= 2
    predicted = command("predict", out / "model.tenfold", out / "table.csv", "--carry", "=1+1").stdout
    for text in (predicted, (out / "held_out.csv").read_text(encoding="utf-8")):
        cells = {cell for row in csv.reader(io.StringIO(text)) for cell in row}
        assert "'=2+2" in cells
        assert not any(cell.startswith("=") for cell in cells)


@pytest.mark.parametrize(
    ("classes", "options", "shown"),
    [
        (0, {"log_target": True}, "Coverage of the prediction intervals"),
        (4, {"test_size": 0.3}, "each class against the rest"),
    ],
)
def test_the_report_has_its_sections_in_order_and_a_reading_for_each_figure(
    classes, options, shown, tmp_path
):
    frame = mixed_frame(classes=classes)
    with collecting():
        study = tenfold.fit(
            frame if classes else frame.assign(y=np.exp(frame["y"] / 3)), "y", folds=2, **options
        )
    study.report(tmp_path / "report.html")
    text = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert all(part in title for part, title in zip(SECTIONS, re.findall("<h2>(.*)</h2>", text), strict=True))
    assert len(re.findall(r"<figcaption><b>.+</b> <span>.+\.</span>", text)) == text.count("<svg") > 8
    assert shown in text
    assert "not causal" in text
    assert "values from a few rows" in text
    assert re.findall('<li><a href="#(.*?)"', text) == re.findall('<section id="(.*?)"', text)
    assert "could not be drawn" not in text
    assert study.winner in study._repr_html_()


def test_the_command_in_the_report_repeats_the_run(tmp_path):
    mixed_frame(classes=2).to_csv(tmp_path / "table.csv", index=False)
    options = {"models": "ridge", "folds": 3, "seed": 5, "cost": "2:1", "drop": "day", "positive": "p"}
    tenfold.fit(tmp_path / "table.csv", "y", out=tmp_path / "first", **options)
    text = (tmp_path / "first" / "report.html").read_text(encoding="utf-8")
    command(
        *html.unescape(re.search('<p class="command">tenfold (.*)</p>', text)[1]).split(),
        "--out",
        tmp_path / "again",
    )
    for name in ("results.json", "held_out.csv", "model.tenfold", "report.html"):
        assert (tmp_path / "again" / name).read_bytes() == (tmp_path / "first" / name).read_bytes()


@pytest.mark.skipif(shutil.which("chromium") is None, reason="needs chromium on the PATH")
def test_the_report_fits_a_phone_in_a_real_browser(hostile, tmp_path):
    report = (hostile[0] / "report.html").read_text(encoding="utf-8")
    (tmp_path / "phone.html").write_text(
        f'<meta charset="utf-8"><iframe width="375" height="700" srcdoc="{html.escape(report)}" onload="'
        "const page = this.contentDocument, root = page.documentElement;"
        "const widths = [...page.querySelectorAll('figure svg')].map(figure => figure.getBoundingClientRect().width);"
        "document.title = [root.scrollWidth - root.clientWidth, Math.round(Math.min(...widths)), page.scripts.length]"
        '"></iframe>',
        encoding="utf-8",
    )
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"
    words = [
        "chromium",
        *(f"--{flag}" for flag in flags.split()),
        "--disable-sync",
        f"--user-data-dir={tmp_path / 'profile'}",
    ]
    words += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    page = subprocess.run(
        [*words, "--dump-dom", (tmp_path / "phone.html").as_uri()], capture_output=True, check=True
    ).stdout
    overflow, narrowest_figure, scripts = map(
        int, re.search(rb"<title>(-?\d+),(\d+),(\d+)</title>", page).groups()
    )
    assert (overflow, scripts) == (0, 0)
    assert narrowest_figure > 300


def test_the_report_says_which_class_its_figures_are_of(tmp_path):
    study = tenfold.fit(mixed_frame(classes=2), "y", models="linear", folds=2, positive="p")
    study.report(tmp_path / "report.html")
    text = html.unescape((tmp_path / "report.html").read_text(encoding="utf-8"))
    assert "mean probability of p" in text
    assert 'log odds of "q"' in text
