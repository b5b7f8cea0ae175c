#!/usr/bin/env bash
# Fine-tune a Parakeet model on half an hour of speechocean762, and compare it with its base. A CPU is enough.
#
# Stages: 1 download, 2 prepare, 3 finetune, 4 decode, 5 score.
#
#   --config NAME|FILE  tdt, ctc, or a YAML file with the same four settings, which key=value changes [default: tdt]

# shellcheck source=recipes/common.sh
source "$(dirname "$0")/../common.sh"

config=tdt mirror=https://github.com/jimbozhang/speechocean762/archive
parse_options "$@"

commit=613968e3b0b789fc33936fb5eba1973176ba7d11
content_md5=100525ba7dea9b70c18f206431738256

declare -A setting
while IFS= read -r line; do
  [[ $line =~ ^(model|max_minutes|train_every|test_every)(=|:\ *)(.*[^[:space:]]) ]] ||
    die "'$line' does not set model, max_minutes, train_every or test_every."
  setting[${BASH_REMATCH[1]}]=${BASH_REMATCH[3]}
done < <(grep '^[^#]' <<< "${training_settings#$'\xef\xbb\xbf'}") # Without a byte-order mark.
((${#setting[@]} == 4)) || die "$config_file must set model, max_minutes, train_every and test_every."
[[ ${setting[train_every]}.${setting[test_every]} =~ ^[1-9][0-9]*\.[1-9][0-9]*$ ]] ||
  die "train_every and test_every are whole numbers from 1 up."

data_settings "every ${setting[train_every]} for training, every ${setting[test_every]} for the test"
ocean=${corpus:-$work/download/speechocean762}
data=$work/data
results=$work/decode/$precision

contents() { cat WAVE/*/*.WAV {train,test}/{text,wav.scp,utt2spk}; }

if [[ ! $corpus ]] && stage 1 download; then
  fetch_commit speechocean762 "$commit" "$content_md5" "$ocean"
fi

if stage 2 prepare; then
  for name in test train; do
    once "$data/$name-all.jsonl" speechconf prepare "$ocean/$name" --output "$data/$name-all.jsonl" >&2
    awk -v every="${setting[${name}_every]}" '(NR - 1) % every == 0' "$data/$name-all.jsonl" > "$data/$name.part"
    mv -- "$data/$name.part" "$data/$name.jsonl"
  done
fi

if stage 3 finetune && ! is_done "$work/model/config.json"; then
  needs "$data/train.jsonl"
  rm -rf -- "$work/decode" "$work/results.md" # They describe a model that has been removed.
  printf '%s\n' "$training_settings" > "$work/training.settings"
  on_all_ranks finetune "$data/train.jsonl" --output "$work/model" --model "${setting[model]}" \
    --max-minutes "${setting[max_minutes]}" --normalize english >&2
fi

if stage 4 decode; then
  needs "$work/model/config.json" "$data/test.jsonl"
  for side in "before:${setting[model]}" "after:$work/model"; do
    once "$results/${side%%:*}.jsonl" speechconf evaluate "$data/test.jsonl" --model "${side#*:}" \
      --precision "$precision" --normalize english --output "$results/${side%%:*}.jsonl" >&2
  done
fi

if stage 5 score; then
  needs "$results/after.jsonl"
  scores=$(cd "$results" && speechconf wer "$data/test.jsonl" before.jsonl --compare after.jsonl --normalize english)
  printf '# finetune: %s\n\n```\n%s\n```\n' "$config${overrides[*]:+ ${overrides[*]}}" "$scores" | tee "$work/results.md"
fi
