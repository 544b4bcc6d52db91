PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test lint bench screenshots

run: .venv/requirements.installed
	$(BIN)/python main.py $(ARGS)

# Under PYTHONDONTWRITEBYTECODE, every subprocess of the tests would otherwise compile pgviz again.
test: .venv/requirements-dev.installed
	$(BIN)/python -m compileall -q pgviz tests/support
	$(BIN)/python -m pytest --numprocesses 3 --dist worksteal $(ARGS)

lint: .venv/requirements-dev.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/requirements-dev.installed .venv-peers/installed .venv-rejax/installed
	$(BIN)/python -m benchmarks $(ARGS)

screenshots: .venv/requirements.installed
	$(BIN)/python main.py --headless --size 1600x900 --seconds 15.3 --screenshot docs/corridor.png
	$(BIN)/python main.py --headless --size 1024x576 --seconds 26 --from-update 54 --record docs/pgviz.gif \
		--keys "6:tab 9:+ 9.8:- 11.5:h 11.5:right 11.5:right 11.5:return 12.3:right 12.5:right 14:left 14.2:left \
		15.5:escape 15.5:shift+tab 15.5:shift+tab 15.5:shift+tab 18:+ 20:- 22.5:p 22.7:return"
	$(BIN)/python main.py --headless --size 1600x900 --env cartpole --view instruments --updates 17 --speed turbo --screenshot docs/cartpole.png
	$(BIN)/python main.py challenges --level 1 --headless --size 1600x900 --seconds 6 --keys "5:down 5.1:up 5.2:down" --screenshot docs/challenges.png

$(BIN)/python:
	$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 15) and "pgviz needs Python 3.15 or newer: make PYTHON=python3.15")'
	$(PYTHON) -m venv .venv

.venv/%.installed: %.txt requirements.txt | $(BIN)/python
	$(BIN)/python -m pip install -r $<
	touch $@

.venv-peers/installed: requirements.txt benchmarks/peer_scripts/requirements.txt
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/python -m pip install $(addprefix -r ,$^)
	touch $@

.venv-rejax/installed: benchmarks/peer_scripts/rejax_requirements.txt
	python3.14 -m venv .venv-rejax
	.venv-rejax/bin/python -m pip install -r $<
	touch $@
