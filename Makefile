PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
INSTALL := $(BIN)/python -m pip install -q
TOO_OLD := radseek needs Python 3.15 or newer. Name one, as in: make figures PYTHON=python3.15
OLD_VENV := .venv was made with a Python older than 3.15. Delete it, and run make again.
NEW_ENOUGH_OR = -c 'import sys; sys.exit(0 if sys.version_info >= (3, 15) else sys.argv[1])'
PAPER_NOTEBOOKS := $(wildcard notebooks/0[0-8]_*.ipynb notebooks/10_*.ipynb)
OTHER_NOTEBOOKS := $(filter-out $(PAPER_NOTEBOOKS),$(wildcard notebooks/*.ipynb))

.PHONY: figures test test-code test-notebooks test-slow lint lab notebooks results article site bench pins

figures: $(READY)  ## Regenerate every figure and table in figures/phantoms
	$(BIN)/radseek reproduce

test: test-code test-notebooks  ## Run both of these; `make -j2 test` runs them concurrently

# Two test processes fill two cores, and more BLAS or OpenMP threads would only wait on one another.
test-%: export OPENBLAS_NUM_THREADS = 1
test-%: export OMP_NUM_THREADS = 1
test-code: $(READY)  ## Run the tests that are not marked slow
	$(BIN)/pytest -q -n 2 --dist loadfile -m "not slow"

# In order and in one process: a notebook reuses the cached results of those before it.
test-notebooks: $(READY)  ## Check the papers' notebooks against their committed outputs
	$(BIN)/pytest -q --nbval --nbval-current-env $(sort $(PAPER_NOTEBOOKS))

test-slow: $(READY)  ## Run the end-to-end tests that are marked slow, then check the other notebooks
	$(BIN)/pytest -q -n 2 --dist loadfile -m slow
	$(BIN)/pytest -q -n 2 --dist loadscope --nbval --nbval-current-env $(OTHER_NOTEBOOKS)

lint: $(READY)  ## Check the style and the types
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

lab: $(READY)  ## Open the notebooks
	$(BIN)/jupyter lab notebooks

notebooks: $(READY)  ## Refresh the committed notebooks' outputs
	$(BIN)/python tools/refresh_notebooks.py

results: $(READY)  ## Regenerate every stored table and chart, and the figures in the documents
	$(INSTALL) -r requirements.txt -e ".[dinov2]"
	$(BIN)/python tools/regenerate_results.py $(if $(DATA),"$(DATA)")
	$(BIN)/python tools/render_documents.py

article: $(READY)  ## Build docs/article/article.pdf from the stored results
	$(BIN)/python tools/build_article.py

# Notebooks 02 and 05 show real radiographs, which are never committed, so they are always executed.
SITE_DATA = $(or $(DATA),phantoms)
SITE_RESULTS = docs/_build/results/$(notdir $(abspath $(SITE_DATA)))
site: $(READY)  ## Build the site in docs/_build/html; DATA=fracatlas runs the notebooks on it first
	$(BIN)/radseek reproduce --data "$(SITE_DATA)" --out "$(SITE_RESULTS)" $(if $(DATA),$(NOTEBOOKS),02 05)
	rm -rf docs/_build/html docs/_build/jupyter_execute
	$(BIN)/sphinx-build -q -E -c docs -d docs/_build/doctrees -D results_directory="$(SITE_RESULTS)" . docs/_build/html

bench: $(READY)  ## Time every feature beside its peer; SECTIONS picks some
	$(BIN)/python tests/benchmarks/run.py $(SECTIONS)

pins:  ## Pin the newest versions; needs uv
	uv pip compile -q pyproject.toml --extra test --universal --python-version 3.15 --upgrade \
		--no-header --no-annotate -o requirements.txt

$(READY): pyproject.toml requirements.txt
	@$(PYTHON) $(NEW_ENOUGH_OR) "$(TOO_OLD)"
	@test ! -e $(BIN)/python || $(BIN)/python $(NEW_ENOUGH_OR) "$(OLD_VENV)"
	$(PYTHON) -m venv .venv
	@echo "Installing the pinned libraries, which takes a few minutes the first time."
	$(INSTALL) -r requirements.txt -e .
	touch $@
