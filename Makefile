PYTHON ?= python3
CPU_TORCH ?= --torch-backend cpu
BIN := .venv/bin

.PHONY: demo test test-real test-gpu test-install benchmark-gpu lint

demo: .venv/.installed
	$(BIN)/speechconf transcribe egs/demo.flac

# Offline, on tiny models.
test: .venv/.installed-dev
	HF_HUB_OFFLINE=1 OMP_NUM_THREADS=1 $(BIN)/pytest -q -m "not real" -n 2 --dist loadfile

# On the pretrained checkpoints, and on the speech in SPEECHCONF_TEST_DATA.
test-real: .venv/.installed-dev
	$(BIN)/pytest -q -m real

# On a CUDA device. Without one it fails, where the tests alone would skip.
test-gpu: .venv/.installed-dev
	$(BIN)/python -c "import sys, torch; torch.cuda.is_available() or sys.exit('torch finds no GPU')"
	HF_HUB_OFFLINE=1 $(BIN)/pytest -q -m gpu

# The last commit in new environments: with the lowest versions that we declare, the newest, and a CPU-only torch.
# It needs uv, Python 3.11, the network and 12 GB of disk.
test-install:
	PYTHON=3.11 tools/check_install.sh wheel --resolution lowest-direct
	PYTHON=$(PYTHON) tools/check_install.sh git
	PYTHON=$(PYTHON) tools/check_install.sh wheel $(CPU_TORCH)

# Against transformers and torchaudio, offline. For example: ARGS="--rows clip --json clip.json"
benchmark-gpu: .venv/.installed-dev
	$(BIN)/python -m tools.benchmark_gpu $(ARGS)

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -e .
	touch $@

.venv/.installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -e ".[dev]"
	touch $@ .venv/.installed
