#!/usr/bin/env bash
# Train a classifier on the Free Spoken Digit Dataset, and score it on the official test takes. A CPU is enough.
#
# Stages: 1 download, 2 prepare, 3 pack, 4 train, 5 average, 6 evaluate.
#
#   --config NAME|FILE  digits, pretrained, speakers, or a YAML file [default: digits]
#   --like NAME         The config whose labels a YAML file of another name uses
#   --held-out SPEAKER  Train without this speaker, and test on all of their takes

# shellcheck source=recipes/common.sh
source "$(dirname "$0")/../common.sh"

config=digits like='' held_out='' mirror=https://github.com/Jakobovski/free-spoken-digit-dataset/archive
parse_options "$@"

commit=26eb9aaf76e81b692f806f9140c2d2777410d7a1
content_md5=2c93442f2c808e24d4d913f6be24d32c
words=(zero one two three four five six seven eight nine)
labels=${like:-$config}
[[ $labels != pretrained ]] || labels=digits
[[ $labels =~ ^(digits|speakers)$ ]] || die "'$labels' does not say what the labels are. Add --like digits or speakers."
[[ $labels == digits || ! $held_out ]] || die "A speaker who is held out cannot be identified. Leave --held-out out."

data_settings "labels: $labels; held out: ${held_out:-takes 0 to 4}"
fsdd=${corpus:-$work/download/fsdd}
data=$work/data

contents() { cat recordings/*.wav; }

# table SET: a CSV of its recordings, which are named DIGIT_SPEAKER_TAKE.wav.
table() {
  local path digit speaker take set
  echo path,text,label,speaker
  for path in "$fsdd"/*.wav "$fsdd"/recordings/*.wav; do
    [[ ${path##*/} =~ ^([0-9])_([a-z]+)_([0-9]+)\.wav$ ]] || continue
    digit=${words[BASH_REMATCH[1]]} speaker=${BASH_REMATCH[2]} take=${BASH_REMATCH[3]} set=train
    ((take != 5 && take != 6)) || set=valid
    if [[ $held_out ]]; then
      [[ $speaker != "$held_out" ]] || set=test
    elif ((take < 5)); then
      set=test
    fi
    [[ $set == "$1" ]] || continue
    if [[ $labels == digits ]]; then label=$digit; else label=$speaker; fi
    printf '"%s",%s,%s,%s\n' "${path//\"/\"\"}" "$digit" "$label" "$speaker"
  done
}

if [[ ! $corpus ]] && stage 1 download; then
  fetch_commit free-spoken-digit-dataset "$commit" "$content_md5" "$fsdd"
fi

if stage 2 prepare; then
  mkdir -p -- "$data"
  for name in test valid train; do
    is_done "$data/$name.jsonl" && continue
    table "$name" > "$data/$name.csv"
    (($(wc -l < "$data/$name.csv") > 1)) || die "$fsdd has no $name recordings. Check --corpus and --held-out."
    once "$data/$name.jsonl" speechconf prepare "$data/$name.csv" --output "$data/$name.jsonl" >&2
  done
fi

# The recordings are at 8 kHz, and resampling them in every epoch would take longer than training on them.
if stage 3 pack; then
  needs "$data/train.jsonl"
  once "$work/packed/train" speechconf pack "$data/train.jsonl" --output "$work/packed/train"
fi

if stage 4 train; then
  train "$work/packed/train/manifest.jsonl" "$data/valid.jsonl"
fi

if stage 5 average; then
  average 1
fi

if stage 6 evaluate; then
  needs "$work/model" "$data/test.jsonl"
  results=$work/decode/$precision
  if ! is_done "$results/test.txt"; then
    mkdir -p -- "$results"
    rm -f -- "$results/confusion.png"
    speechconf evaluate "$data/test.jsonl" --model "$work/model" --precision "$precision" \
      --confusion "$results/confusion.png" > "$results/test.part"
    mv -- "$results/test.part" "$results/test.txt"
  fi
  printf '# digits: %s, tested on %s\n\n```\n%s\n```\n' "$config${overrides[*]:+ ${overrides[*]}}" \
    "${held_out:-takes 0 to 4}" "$(< "$results/test.txt")" | tee "$work/results.md"
fi
