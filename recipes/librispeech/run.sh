#!/usr/bin/env bash
# Train a Conformer on LibriSpeech, and score it on the dev and test sets.
#
# Stages: 1 download, 2 prepare, 3 pack, 4 tokenizer, 5 train, 6 average, 7 decode, 8 score, 9 language model.
#
#   --config NAME|FILE  conformer-s, conformer-m, conformer-l, transducer-s, transducer-m, transducer-l or
#                       fastconformer (960 hours), train-clean-100, mini, tiny, or a YAML file [default: conformer-m]
#   --like NAME         The config whose data and tokenizer a YAML file of another name uses

# shellcheck source=recipes/common.sh
source "$(dirname "$0")/../common.sh"

config=conformer-m like='' mirror=https://www.openslr.org/resources
parse_options "$@"

# valid_share is what is held out of the training speakers where the corpus lacks valid_set.
case ${like:-$config} in
  conformer-[sml] | transducer-[sml] | fastconformer)
    train_sets=(train-clean-100 train-clean-360 train-other-500) valid_set=dev-other valid_share=0.005
    tokenizer=(--kind unigram --size 1024) checkpoints=5
    ;;
  train-clean-100)
    train_sets=(train-clean-100) valid_set=dev-clean valid_share=0.02
    tokenizer=(--kind unigram --size 256) checkpoints=5
    ;;
  mini | tiny)
    train_sets=(train-clean-5) valid_set=dev-clean-2 valid_share=0.04
    tokenizer=(--kind char) checkpoints=1
    ;;
  *) die "'${like:-$config}' does not say what to train on. Add --like mini, train-clean-100 or conformer-m." ;;
esac
test_sets=(dev-clean dev-other test-clean test-other)

# Each subset's OpenSLR resource, and the checksum that OpenSLR publishes for its archive.
declare -A archives=(
  [dev-clean]='12 42e2234ba48799c1f50f24a7926300a1'
  [dev-other]='12 c8d0bcc9cca99d4f8b62fcc847357931'
  [test-clean]='12 32fa31d27d2e1cad72775fee3f4849a9'
  [test-other]='12 fb5a50374b501bb3bac4815ee91d3135'
  [train-clean-100]='12 2a93770f6d5c6c964bc36631d331a522'
  [train-clean-360]='12 c0e676e450a7ff2f54aeade5171606fa'
  [train-other-500]='12 d1a0fd59409feb2c614ce4d30c387708'
  [dev-clean-2]='31 6d7ab67ac6a1d2c993d050e16d61080d'
  [train-clean-5]='31 5df7d4e78065366204ca6845bb08f490'
)

data_settings "training sets: ${train_sets[*]}; tokenizer: ${tokenizer[*]}"
librispeech=${corpus:-$work/download/LibriSpeech}
[[ ! -d $librispeech/LibriSpeech ]] || librispeech+=/LibriSpeech # The folder that the archives were unpacked in.
data=$work/data

if [[ ! $corpus ]] && stage 1 download; then
  for name in "${train_sets[@]}" "$valid_set" "${test_sets[@]}"; do
    is_done "$librispeech/$name" && continue
    read -r resource md5 <<< "${archives[$name]}"
    fetch "$mirror/$resource/$name.tar.gz" "$work/download/$name.tar.gz" "$md5"
    unpack "$work/download/$name.tar.gz" "LibriSpeech/$name" "$librispeech/$name"
  done
fi

if stage 2 prepare; then
  folders=()
  for name in "${train_sets[@]}"; do
    [[ -d $librispeech/$name ]] || die "$librispeech has no $name, which $config needs. Add it, or change --config."
    folders+=("$librispeech/$name")
  done
  if [[ -d $librispeech/$valid_set ]]; then
    once "$data/valid.jsonl" speechconf prepare "$librispeech/$valid_set" --output "$data/valid.jsonl" >&2
    once "$data/train.jsonl" speechconf prepare "${folders[@]}" --output "$data/train.jsonl" >&2
  else
    note "$valid_set is absent, so training speakers are held out for validation"
    once "$data/train.jsonl" speechconf prepare "${folders[@]}" --output "$data/train.jsonl" \
      --valid "$data/valid.jsonl" --valid-share "$valid_share" --overwrite >&2
  fi
  for name in "${test_sets[@]}"; do
    [[ -d $librispeech/$name ]] || continue
    once "$data/$name.jsonl" speechconf prepare "$librispeech/$name" --output "$data/$name.jsonl" >&2
  done
fi

if stage 3 pack; then
  for name in train valid; do
    needs "$data/$name.jsonl"
    once "$work/packed/$name" speechconf pack "$data/$name.jsonl" --output "$work/packed/$name"
  done
fi

if stage 4 tokenizer; then
  needs "$data/train.jsonl"
  once "$data/tokenizer.model" speechconf tokenizer "$data/train.jsonl" "${tokenizer[@]}" \
    --output "$data/tokenizer.model"
fi

if stage 5 train; then
  train "$work/packed/train/manifest.jsonl" "$work/packed/valid/manifest.jsonl" "$data/tokenizer.model"
fi

if stage 6 average; then
  average "$checkpoints"
fi

decode_test_sets() {
  local name
  for name in "${test_sets[@]}"; do
    if [[ -e $data/$name.jsonl || -d $librispeech/$name ]]; then
      decode "$name"
    else
      note "$name is absent from $librispeech, and is not decoded"
    fi
  done
}

if stage 7 decode; then
  decode_test_sets
fi

if stage 8 score; then
  score "${test_sets[@]}"
fi

if stage 9 'language model'; then
  use_language_model 3
  decode_test_sets
  score "${test_sets[@]}"
fi
