# A convenience: in an activated environment of your own, `dvc repro` does the same as `make repro`.
CONDA ?= $(firstword $(foreach tool,micromamba mamba conda,$(shell command -v $(tool) >/dev/null && echo $(tool))))
PYTHON ?= python3.15
READY := .venv/.ready
export PATH := $(CURDIR)/.venv/bin:$(PATH)

.PHONY: repro test figures lessons page seal lab

repro: $(READY)
	.venv/bin/clrepro repro $(if $(PROFILE),--profile "$(PROFILE)")

test: $(READY)
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/python -m mypy
	.venv/bin/lint-imports --no-cache
	.venv/bin/python -m pytest -n auto --maxprocesses 4 --dist loadgroup

figures: $(READY)
	.venv/bin/clrepro figures

lessons: $(READY)
	.venv/bin/clrepro figures --lessons

page: $(READY)
	.venv/bin/clrepro export --profile "$(or $(PROFILE),published)"

seal: $(READY)
	.venv/bin/python -c "from clrepro.runs.identity import write_seal; write_seal()"

lab: $(READY)
	.venv/bin/python -m jupyterlab notebooks/00_start_here.ipynb --ServerApp.root_dir=. $(FLAGS)

# `make CONDA=` takes the system's Python even where conda is installed.
$(READY): environment.yml pyproject.toml
ifneq ($(CONDA),)
	$(CONDA) env create --yes --quiet --prefix "$(CURDIR)/.venv" --file environment.yml
else
	$(PYTHON) -m venv --clear .venv
	.venv/bin/python -m pip install --quiet --editable ".[dev]"
endif
	touch $@
