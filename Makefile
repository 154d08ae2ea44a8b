PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
READY := $(VENV)/.installed

.PHONY: demo test lint format docs keep-release bench accuracy derived formats scaling calibrate simulate check-release

$(READY): pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@

demo: $(READY)
	$(BIN)/tenfold fit examples/penguins.csv --target species --out tenfold-demo

test: $(READY)
	$(BIN)/pytest -q -n 2 --dist worksteal

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(READY)
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

docs: $(READY)
	$(BIN)/python -m tools.interface

# Only when releasing: record what later versions must stay true to.
keep-release: $(READY)
	$(BIN)/python -m tools.keep_models
	$(BIN)/python -m tools.release_interface

# `make check-release PARTS=installs` runs the named parts.
check-release: $(READY)
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/python -m tools.check_release $(PARTS)

# The peers get an environment of their own. `make bench ROWS="F1 R2"` runs the named rows.
.venv-bench/.installed: pyproject.toml benchmarks/peers.txt
	$(PYTHON) -m venv .venv-bench
	.venv-bench/bin/python -m pip install --quiet --editable .
	for peer in $$(grep -v '^#' benchmarks/peers.txt); do \
		.venv-bench/bin/python -m pip install --quiet $$peer || echo "$$peer would not install"; \
	done
	touch $@

bench: .venv-bench/.installed
	.venv-bench/bin/python -m benchmarks $(ROWS)

# `make accuracy EFFORTS=quick` runs the named efforts.
accuracy: .venv-bench/.installed
	.venv-bench/bin/python -m benchmarks.accuracy $(EFFORTS)

# `make derived PARTS=texts=1000000` runs the named parts.
derived: $(READY)
	$(BIN)/python -m benchmarks.derived $(PARTS)

# `make formats PARTS="xlsx dta 10000"` runs the named formats and sizes.
formats: $(READY)
	$(BIN)/python -m benchmarks.formats $(PARTS)

scaling: .venv-bench/.installed
	.venv-bench/bin/python -m benchmarks.scaling $(PARTS)

calibrate: .venv-bench/.installed
	.venv-bench/bin/python -m simulations.headline
	.venv-bench/bin/python -m simulations.prediction_intervals

# `make simulate NAMES=least_squares` runs the named ones.
NAMES ?= $(filter-out __init__ headline prediction_intervals,$(basename $(notdir $(wildcard simulations/*.py))))

simulate: $(READY)
	status=0; for name in $(NAMES); do $(BIN)/python -m simulations.$$name || status=1; done; exit $$status
