#!/usr/bin/env bash
# Installs the last commit into a new environment outside the checkout, and does a user's jobs there.
#
#   tools/check_install.sh wheel|git [OPTIONS OF uv pip install]
#
# UV names uv. MODEL names the pretrained model, and is empty to leave that step out.
set -euo pipefail

uv=${UV:-uv}
checkout=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
git clone --quiet "$checkout" source
python=$(<source/.python-version)

source=git+file://$work/source
if [[ $1 == wheel ]]; then
  "$uv" build --quiet --python "$python" --wheel --out-dir . source
  source=file://$(echo "$work"/speechconf-*.whl)
fi
"$uv" venv --quiet --python "$python" env
source env/bin/activate
"$uv" pip install --quiet --compile-bytecode "speechconf @ $source" "${@:2}"
export SPEECHCONF_CACHE=$work/cache
set -x
speechconf info
(($(du -sm env | cut -f1) < 600))
if [[ ${MODEL-default} ]]; then
  speechconf transcribe source/egs/demo.flac ${MODEL:+--model "$MODEL"} | grep -i "walked along the river"
fi

"$uv" pip install --quiet --compile-bytecode "speechconf[train] @ $source" "${@:2}"

# A corpus of tones, which a tiny model learns in seconds.
mkdir tones
PYTHONPATH=source/tests python -c "
from pathlib import Path
from singing import sung_entries, write_manifest
write_manifest(Path('train.jsonl'), sung_entries(Path('tones').resolve(), 120))
write_manifest(Path('valid.jsonl'), sung_entries(Path('tones').resolve(), 8, seed=120))"
speechconf train conformer-xs output=run data.train=train.jsonl data.valid=valid.jsonl data.batch_seconds=6 \
  'model.encoder={layers: 2, width: 32, heads: 2, feed_forward_width: 64, subsampling_channels: 4, dropout: 0}' \
  'augment={speeds: [1], frequency_masks: 0, time_masks: 0}' 'schedule={epochs: 12, warmup_steps: 20}' \
  'optimizer={kind: adamw, learning_rate: 1e-2}' loss.intermediate=0 checkpoints.every_epochs=12
# The base already knows these tones, and where it stays better, finetune writes no model.
speechconf finetune train.jsonl --valid valid.jsonl --model run/model --output tuned --max-minutes 1 ||
  { test -s .tuned.finetuning/report.md && cp -r run/model tuned; }
speechconf transcribe tones/12?.wav --model tuned --output-dir heard
speechconf wer valid.jsonl heard --normalize english --report report.html --json |
  python -c "import json, sys; assert json.load(sys.stdin)['wer'] < 0.2"
