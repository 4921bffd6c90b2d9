# Each target installs what it needs into .venv, the first time that it runs.
PYTHON ?= python3
BIN = .venv/bin

.PHONY: demo lab test lint bench

demo: .venv/demo.installed
	$(BIN)/python examples/demo.py

# In a container the only user is often root, whom Jupyter turns away by default.
# The template keeps steppers working in an exported notebook.
lab: .venv/notebooks.installed
	$(BIN)/jupyter lab --allow-root --HTMLExporter.template_file=viz/stepper/web/export.html.j2 notebooks

test: .venv/test.installed
	$(BIN)/python -m pytest

lint: .venv/test.installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench: .venv/bench.installed
	$(BIN)/python benchmarks/jobs.py
	$(BIN)/python benchmarks/eager.py
	$(BIN)/python benchmarks/training.py
	$(BIN)/python benchmarks/costs.py
	$(BIN)/python benchmarks/drawing.py
	$(BIN)/python benchmarks/checker.py

.venv/%.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable ".[$*]"
	touch $@

$(BIN)/pip:
	$(PYTHON) -m venv .venv
