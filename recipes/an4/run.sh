#!/usr/bin/env bash
# Train a small Conformer on CMU's AN4, and score it on the test set. A CPU is enough.
#
# Stages: 1 download, 2 prepare, 3 tokenizer, 4 train, 5 average, 6 decode, 7 score, 8 language model.
#
#   --config NAME|FILE  small (CTC), transducer, or a YAML file [default: small]

# shellcheck source=recipes/common.sh
source "$(dirname "$0")/../common.sh"

config=small mirror=https://github.com/cmusphinx/an4/archive
parse_options "$@"

commit=b567d132f43304e70a2b2eca6077f22255311812
content_md5=f530294246e464e6273255a2f98c9770
tokenizer=(--kind char) valid_share=0.07

data_settings "validation share: $valid_share; tokenizer: ${tokenizer[*]}"
an4=${corpus:-$work/download/an4}
data=$work/data

contents() { cat etc/an4_{train,test}.{fileids,transcription} wav/*/*/*.wav; }

if [[ ! $corpus ]] && stage 1 download; then
  fetch_commit an4 "$commit" "$content_md5" "$an4"
fi

if stage 2 prepare; then
  once "$data/train.jsonl" speechconf prepare "$an4/etc/an4_train.transcription" --output "$data/train.jsonl" \
    --valid "$data/valid.jsonl" --valid-share "$valid_share" --overwrite >&2
  once "$data/test.jsonl" speechconf prepare "$an4/etc/an4_test.transcription" --output "$data/test.jsonl" >&2
fi

if stage 3 tokenizer; then
  needs "$data/train.jsonl"
  once "$data/tokenizer.model" speechconf tokenizer "$data/train.jsonl" "${tokenizer[@]}" \
    --output "$data/tokenizer.model"
fi

if stage 4 train; then
  train "$data/train.jsonl" "$data/valid.jsonl" "$data/tokenizer.model"
fi

if stage 5 average; then
  average 1
fi

if stage 6 decode; then
  decode test
fi

if stage 7 score; then
  score test
fi

if stage 8 'language model'; then
  use_language_model 3
  decode test
  score test
fi
