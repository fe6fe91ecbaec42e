PYTHON ?= python3
BIN := .venv/bin
PEERS := .tools/peers/bin
PIP := $(BIN)/python -m pip install --quiet
BIOME := npx --yes @biomejs/biome@2.6.12
SMOKE_TESTS := api commit fetch_policy headers parsing wire

.PHONY: run install test lint format rules lock wheel-check oldest-check bench bench-scale bench-web bench-store \
	bench-interfaces replay chaos image up down

# Crawls the example site, or URL, and prints its tree. It keeps to a database of its own.
run: .venv/installed
	$(BIN)/crawler run $(if $(URL),"$(URL)",--config config.yaml) --db make-run.db --fresh
	@$(BIN)/crawler report --db make-run.db

install: .venv/installed

test: .venv/installed-dev
	$(BIN)/pytest -q -n 4

lint: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIOME) check --error-on-warnings

format: .venv/installed-dev
	$(BIN)/ruff format
	$(BIN)/ruff check --fix
	$(BIOME) check --write

# Writes the list of rules at the end of docs/audit.md.
rules: .venv/installed
	{ sed '/^## Rules/q' docs/audit.md; echo; $(BIN)/python -c \
	  'from crawler.audit.output import rules_table; print(*rules_table(), sep="", end="")'; } > audit.new
	mv audit.new docs/audit.md

# Needs uv.
lock:
	{ echo '# Every dependency, extras and test tools included. `make lock` writes this file.'; \
	  uv pip compile -q pyproject.toml --universal --python-version 3.11 --all-extras \
	    --group dev --no-header --no-annotate; } > requirements.new
	mv requirements.new requirements.lock

# Installs a built wheel outside the checkout, and crawls with it there.
wheel-check: .venv/installed
	set -e; work=$$(mktemp -d); trap 'rm -rf $$work' EXIT; \
	$(BIN)/python -m pip wheel --quiet --no-deps --wheel-dir $$work .; \
	$(PYTHON) -m venv $$work/venv; cp -r examples/site $$work; cd $$work; \
	venv/bin/pip install --quiet -c "$(CURDIR)/requirements.lock" crawler-*.whl; \
	venv/bin/crawler run ./site; \
	venv/bin/crawler report --format html --output report.html; \
	venv/bin/crawler report | grep 'Tide tables'

# Runs the quick tests on the oldest version of each dependency that pyproject.toml allows.
oldest-check: .venv/installed-dev
	set -e; work=$$(mktemp -d); trap 'rm -rf $$work' EXIT; \
	$(PYTHON) -m venv $$work; $(BIN)/python -m tests.support.oldest > $$work/oldest.txt; \
	$$work/bin/pip install --quiet -c $$work/oldest.txt -e '.[postgres,web]' \
	  hypothesis pytest pytest-timeout pytest-xdist responses; \
	$$work/bin/pytest -q -n 2 $(addprefix tests/test_,$(addsuffix .py,$(SMOKE_TESTS)))

bench: .venv/installed $(PEERS)/scrapy .tools/crawl4ai/bin/crwl
	$(BIN)/python -m benchmarks.compare --peers $(PEERS) $(JOBS)

bench-scale: .venv/installed
	$(BIN)/python -m benchmarks.scale

bench-web: .venv/installed $(PEERS)/scrapy
	$(BIN)/python -m benchmarks.open_web --peers $(PEERS)

bench-store: .venv/installed-dev
	$(BIN)/python -m benchmarks.store_rate

bench-interfaces: .venv/installed-dev
	$(BIN)/python -m benchmarks.interfaces

replay: .venv/installed .tools/pywb/bin/wayback
	$(BIN)/python -m benchmarks.replay --pywb .tools/pywb/bin

chaos: .venv/installed
	$(BIN)/python -m benchmarks.chaos

image:
	docker build --tag crawler .

WORKERS ?= 2
up:
	URL="$(URL)" docker compose up --build --scale worker=$(WORKERS)

down:
	URL=- docker compose down

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml requirements.lock | $(BIN)/pip
	$(PIP) -c requirements.lock -e .
	@touch $@

.venv/installed-dev: .venv/installed
	$(PIP) -r requirements.lock
	@touch $@

$(PEERS)/scrapy: benchmarks/peers/requirements.txt
	$(PYTHON) -m venv .tools/peers
	$(PEERS)/pip install --quiet -r $<
	@touch $@

# It brings many dependencies, so it has an environment of its own.
.tools/crawl4ai/bin/crwl:
	$(PYTHON) -m venv .tools/crawl4ai
	.tools/crawl4ai/bin/pip install --quiet crawl4ai==0.9.6

.tools/pywb/bin/wayback:
	$(PYTHON) -m venv .tools/pywb
	.tools/pywb/bin/pip install --quiet pywb==2.10.0 'setuptools<80'
