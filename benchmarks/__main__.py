"""Run rows, and print their table on standard output. Progress goes to standard error."""

import argparse
import os
import sys
import warnings

THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS")


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description="Time tenfold against its peers.")
    parser.add_argument("rows", nargs="*", metavar="ROW", help="such as F1 or R2 (default: all)")
    parser.add_argument("--threads", type=int, default=1, help="for tenfold and every peer (default: 1)")
    parser.add_argument("--repeats", type=int, default=5, help="the most timed runs of an entry (default: 5)")
    narrow = parser.add_mutually_exclusive_group()
    narrow.add_argument("--peers", type=lambda text: text.split(","), help="only these, as a,b")
    narrow.add_argument("--only-ours", dest="peers", action="store_const", const=[], help="no peers")
    options = parser.parse_args()
    if min(options.threads, options.repeats) < 1:
        parser.error("--threads and --repeats must be 1 or more")

    # Libraries size their thread pools as they load, so nothing numerical is imported before this.
    os.environ.update(dict.fromkeys(THREAD_VARIABLES, str(options.threads)))
    from benchmarks.contest import hold
    from benchmarks.markdown import cells, render
    from benchmarks.rows import all_rows

    warnings.filterwarnings("ignore", "Levels unseen in training")  # held-out rows have a few
    rows = all_rows()
    # A name also stands for its parts: FP is FP.1 and FP.2.
    names = [{row.name, row.name.partition(".")[0]} for row in rows]
    wanted = {name.upper() for name in options.rows}
    if unknown := wanted.difference(*names):
        parser.error(f"no row {', '.join(sorted(unknown))}; choose from {' '.join(row.name for row in rows)}")
    outcomes = []
    for row, known_as in zip(rows, names, strict=True):
        if not wanted or wanted & known_as:
            outcomes.append(hold(row, options.threads, options.repeats, options.peers))
            print(row.name, *cells(outcomes[-1])[2:], sep=" | ", file=sys.stderr, flush=True)
    print(render(outcomes, options.threads))


if __name__ == "__main__":
    main()
