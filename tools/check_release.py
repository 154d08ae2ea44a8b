"""What to check before a release: `python -m tools.check_release [installs] [lowest] [newest]`.

Each part works in new environments, in a temporary folder outside the checkout. It needs uv, which can resolve
the lowest versions, and can find the interpreter that NEWEST_PYTHON names.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
UV = [sys.executable, "-m", "uv", "--quiet"]
# What pytest imports beside the package. Only the package's own requirements are held to their lowest versions.
TEST_TOOLS = ["hypothesis", "mpmath", "openpyxl", "polars", "pytest", "pytest-xdist", "statsmodels", "xlwt"]


def _run(*words: str | Path, folder: Path) -> str:
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(words, cwd=folder, env=environment, stdout=subprocess.PIPE, text=True)
    if done.returncode:
        sys.exit(f"{done.stdout}\nFailed: {' '.join(map(str, words))}")
    return done.stdout


def installs(folder: Path) -> None:
    """The README's commands, after pip has installed a wheel, an sdist and the last commit."""
    _run(*UV, "build", "--out-dir", folder, ROOT, folder=folder)
    shutil.copy(ROOT / "examples" / "penguins.csv", folder)
    sources = {
        "wheel": next(folder.glob("*.whl")),
        "sdist": next(folder.glob("*.tar.gz")),
        "git": f"git+{ROOT.as_uri()}",
    }
    for name, source in sources.items():
        _run(sys.executable, "-m", "venv", name, folder=folder)
        tools, out = folder / name / "bin", folder / f"{name}-out"
        _run(tools / "pip", "install", "--quiet", "--no-compile", source, folder=folder)
        _run(tools / "tenfold", "fit", "penguins.csv", "--target", "species", "--out", out, folder=folder)
        lines = _run(tools / "tenfold", "predict", out / "model.tenfold", "penguins.csv", folder=folder)
        results = json.loads((out / "results.json").read_text())
        if failed := [each["message"] for each in results["findings"] if each["kind"] == "model_failed"]:
            sys.exit(f"{name}: {' '.join(failed)}")
        print(
            f"{name}: {results['winner']} won, and predicted {len(lines.splitlines()) - 1} rows", flush=True
        )


def lowest(folder: Path) -> None:
    """The tests, at the lowest version of each requirement that pyproject.toml declares."""
    pins = folder / "pins.txt"
    resolve = [
        "pip",
        "compile",
        "--resolution",
        "lowest-direct",
        "--extra",
        "dask",
        "--python",
        sys.executable,
    ]
    _run(*UV, *resolve, "--output-file", pins, ROOT / "pyproject.toml", folder=folder)
    _test(folder, sys.executable, "--requirement", pins)


def newest(folder: Path) -> None:
    """The tests, on a newer Python with the newest version of everything."""
    _test(folder, os.environ.get("NEWEST_PYTHON", "3.13"))


def _test(folder: Path, interpreter: str, *pins: str | Path) -> None:
    python = folder / "env" / "bin" / "python"
    _run(*UV, "venv", "--python", interpreter, folder / "env", folder=folder)
    install = ["pip", "install", "--compile-bytecode", "--python", python, f"{ROOT}[dask]"]
    _run(*UV, *install, *TEST_TOOLS, *pins, folder=folder)
    versions = "from tenfold.report.words import versions; print(versions())"
    print(_run(python, "-c", versions, folder=folder), end="", flush=True)
    print(_run(python, "-m", "pytest", "-q", "-n", "2", "--dist", "worksteal", folder=ROOT).splitlines()[-1])


if __name__ == "__main__":
    parts = {part.__name__: part for part in (installs, lowest, newest)}
    for wanted in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as temporary:
            parts[wanted](Path(temporary))
