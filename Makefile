BIN := .venv/bin
# uv finds or fetches the Python in .python-version. Where there is no uv, it is installed into .uv.
UV := $(or $(shell command -v uv),.uv/bin/uv)
INSTALL := "$(UV)" pip install --python $(BIN)/python --compile-bytecode \
	--constraints constraints.txt --build-constraints constraints.txt

.PHONY: demo test test-real test-gpu test-install benchmark-gpu lint constraints traces

demo: .venv/.installed
	$(BIN)/speechconf transcribe egs/demo.flac

# Offline, on tiny models. The tests start hundreds of processes, which need cached bytecode.
test: .venv/.installed-dev
	PYTHONDONTWRITEBYTECODE= HF_HUB_OFFLINE=1 OMP_NUM_THREADS=1 $(BIN)/pytest -q -m "not real" -n 2 --dist loadfile

# On the pretrained checkpoints, and on the speech in SPEECHCONF_TEST_DATA.
test-real: .venv/.installed-dev
	$(BIN)/pytest -q -m real

# On a CUDA device. Without one it fails, where the tests alone would skip.
test-gpu: .venv/.installed-dev
	$(BIN)/python -c "import sys, torch; torch.cuda.is_available() or sys.exit('torch finds no GPU')"
	HF_HUB_OFFLINE=1 $(BIN)/pytest -q -m gpu

# The last commit in new environments, with the newest releases. It needs the network and 12 GB of disk.
test-install: | $(UV)
	UV="$(abspath $(UV))" tools/check_install.sh wheel
	UV="$(abspath $(UV))" tools/check_install.sh git

# Against transformers and torchaudio, offline. For example: ROWS=clip ARGS="--json clip.json"
benchmark-gpu: .venv/.installed-dev
	$(BIN)/python -m tools.benchmark $(or $(ROWS),gpu) $(ARGS)

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Traces the pretrained models' modules again, after a change to what they compute.
traces: .venv/.installed-dev
	$(BIN)/python -m speechconf.engines.ort.tracing

# Moves every pin to the newest release.
constraints: | $(UV)
	"$(UV)" pip compile pyproject.toml --all-extras --universal --upgrade --no-header --no-annotate -q -o constraints.txt

.uv/bin/uv:
	@python3 -m venv .uv && .uv/bin/pip install --quiet uv || \
		{ echo "Install uv (https://docs.astral.sh/uv/), which fetches Python 3.14, and run make again." >&2; exit 1; }

.venv/pyvenv.cfg: .python-version | $(UV)
	@"$(UV)" venv --clear --seed --quiet .venv || \
		{ echo "Install Python 3.14 (https://www.python.org/downloads/), and run make again." >&2; exit 1; }

.venv/.installed: pyproject.toml constraints.txt .venv/pyvenv.cfg
	$(INSTALL) -e .
	touch $@

.venv/.installed-dev: pyproject.toml constraints.txt .venv/pyvenv.cfg
	$(INSTALL) -e ".[dev]"
	touch $@ .venv/.installed
