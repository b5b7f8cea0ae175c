# shellcheck shell=bash
# What the recipes share: options, stages, downloads, and the steps from training to the table of results.

set -euo pipefail
unset CDPATH
recipe=$(cd "$(dirname "$0")" && pwd)
PATH=$PATH:$(dirname "${BASH_SOURCE[0]}")/../.venv/bin # Where `make` installs, if no environment is active.

note() { printf '%s\n' "$*" >&2; }

die() {
  note "error: $*"
  exit 1
}

# Options

# The comment at the top of the recipe, then the options that all have.
usage() {
  sed -n '2,/^$/s/^# \{0,1\}//p' "$0"
  cat <<'END'
  --corpus DIR        Use this copy of the corpus, and download nothing
  --mirror URL        Download from here
  --work DIR          Where everything is written [default: work/RECIPE-CONFIG]
  --stage N           Start at this stage
  --stop-stage N      End after this stage
  --gpus N            Train on N GPUs; 0 keeps every stage on the CPU [default: one if there is one]
  --launcher COMMAND  Start the ranks of training with this, such as srun, in place of --gpus
  --precision P       For decoding: auto, float32, bfloat16 or int8 [default: auto]
  key=value ...       Settings for `speechconf train`
END
}

# The recipe sets the defaults of $config and $mirror first, and $like or $held_out if it takes that option.
parse_options() {
  corpus='' work='' first_stage=1 last_stage=99 gpus='' launcher=() precision=auto overrides=()
  while (($#)); do
    case $1 in
      -h | --help) usage && exit ;;
      --*=*) set_option "${1%%=*}" "${1#*=}" ;;
      -*) set_option "$1" "${2-}" && shift ;;
      ?*=*) overrides+=("$1") ;;
      *) die "'$1' is neither an option nor a key=value setting. See $0 --help." ;;
    esac
    shift
  done
  ((first_stage <= last_stage)) || die "--stage $first_stage comes after --stop-stage $last_stage."
  [[ $precision =~ ^(auto|float32|bfloat16|int8)$ ]] || die "--precision is auto, float32, bfloat16 or int8."
  ((gpus < 2 || ${#launcher[@]} == 0)) || die "--launcher decides the number of ranks. Leave out --gpus."
  [[ $gpus != 0 ]] || export CUDA_VISIBLE_DEVICES=''
  export WORLD_SIZE=1 # Each stage is one process, even if srun has started the recipe among other tasks.
  command -v speechconf > /dev/null || die "speechconf is not on the PATH. Install it, or activate its environment."
  ((last_stage < 99)) || check_gpus # Before hours of downloads. The first stages alone need no GPU.

  config_file=$recipe/conf/$config.yaml
  [[ -f $config_file ]] || config_file=$config
  [[ -f $config_file ]] || die "There is no config '$config'. Name a YAML file, or one in $recipe/conf without .yaml."
  config=${config_file##*/} && config=${config%.*}

  # Absolute and without links, so that a run can be resumed from any folder.
  if [[ $corpus ]]; then
    [[ -d $corpus ]] || die "--corpus $corpus is not a folder."
    corpus=$(cd -- "$corpus" && pwd -P)
  fi
  work=${work:-work/${recipe##*/}-$config}
  mkdir -p -- "$work"
  work=$(cd -- "$work" && pwd -P)
  # A second recipe would take the first one's outputs for those of a failed command. Not every system has locks.
  exec 9< "$work"
  flock --nonblock --conflict-exit-code 75 9 2> /dev/null || (($? != 75)) || die "Another recipe is running in $work."

  training_settings=$(sed 's/[[:space:]]\{1,\}#.*//; /^#/d; /^[[:space:]]*$/d' "$config_file")
  training_settings+=$(printf '\n%s' "${overrides[@]}")
  if [[ -e $work/model || -e $work/run/model ]]; then
    same_settings training "$training_settings" "$work/run and $work/model"
  fi
}

# shellcheck disable=SC2034 # The recipes read these.
set_option() {
  case $1 in
    --corpus) corpus=$2 ;;
    --mirror) mirror=${2%/} ;;
    --work) work=$2 ;;
    --config) config=$2 ;;
    --precision) precision=$2 ;;
    --stage) first_stage=$(whole_number "$@") || exit ;;
    --stop-stage) last_stage=$(whole_number "$@") || exit ;;
    --gpus) gpus=$(whole_number "$@") || exit ;;
    --launcher) read -ra launcher <<< "$2" ;;
    --held-out) if [[ -v held_out ]]; then held_out=$2; else die "This recipe has no option --held-out."; fi ;;
    --like) if [[ -v like ]]; then like=$2; else die "This recipe has no option --like."; fi ;;
    *) die "Unknown option $1. See $0 --help." ;;
  esac
  [[ $2 && $2 != --* ]] || die "$1 needs a value."
}

whole_number() {
  [[ $2 =~ ^[0-9]+$ ]] || die "$1 takes a whole number, not '$2'."
  echo $((10#$2))
}

check_gpus() {
  ((gpus)) || return 0
  [[ $(speechconf info --json) =~ \"gpus\":\ ([0-9]+) ]] || die "speechconf info gave no number of GPUs."
  ((gpus <= BASH_REMATCH[1])) || die "--gpus $gpus is more than the ${BASH_REMATCH[1]} that torch can use here."
}

# Stages

# stage NUMBER TITLE: whether the stage is to run.
stage() { (($1 >= first_stage && $1 <= last_stage)) && note "== Stage $1: $2"; }

# run COMMAND...: a signal to the recipe reaches the command too, and the recipe waits while it saves its work.
run() {
  local child status=0 stopped=0 signal=${stop_signal:-TERM}
  "$@" &
  child=$!
  trap 'stopped=130; kill -"$signal" "$child" 2> /dev/null || true' INT
  trap 'stopped=138; kill -"$signal" "$child" 2> /dev/null || true' USR1
  trap 'stopped=143; kill -"$signal" "$child" 2> /dev/null || true' TERM
  wait "$child" || status=$?
  if ((stopped)); then
    until wait; do :; done
    exit "$stopped"
  fi
  trap - INT USR1 TERM
  return "$status"
}

# on_all_ranks ARGUMENT...: run speechconf on each GPU.
on_all_ranks() {
  local command=(speechconf) stop_signal=TERM
  ((last_stage == 99)) || check_gpus
  ((gpus < 2)) || command=(torchrun --standalone --nproc-per-node "$gpus" -m speechconf)
  ((${#launcher[@]} == 0)) || command=(env -u WORLD_SIZE "${launcher[@]}" speechconf)
  [[ ${launcher[0]-} != *srun ]] || stop_signal=USR1 # srun passes that on. Given TERM, it kills its tasks.
  run "${command[@]}" "$@"
}

is_done() { [[ -e $1 ]] && note "Skipping: $1 is there"; }

# once OUTPUT COMMAND...: outputs appear whole or not at all, so one that exists is done.
once() {
  local output=$1
  shift
  is_done "$output" && return
  rm -rf -- "${output%/*}"/.*.partial # Those of a killed command.
  run "$@" && return
  # A command that skips faulty entries still writes the rest, which the next run would take for the whole.
  rm -rf -- "$output"
  die "Could not make $output. Fix what is reported above, and run the same command again."
}

needs() {
  local file
  for file; do [[ -e $file ]] || die "$file is missing. Run the earlier stages first."; done
}

# same_settings NAME SETTINGS WHAT_TO_REMOVE: what is skipped must be what this command would have made.
same_settings() {
  local record=$work/$1.settings
  [[ -e $record && $(< "$record") != "$2" ]] || return 0
  diff "$record" - <<< "$2" | sed -n 's/^</  before:/p; s/^>/  now:   /p' >&2 || true
  die "$work was made with other $1 settings. Repeat those, name another --work, or remove $3."
}

# data_settings DESCRIPTION: all that decides the manifests and the tokenizer, apart from the corpus.
data_settings() {
  local settings="corpus: ${corpus:-downloaded}"$'\n'$1
  if [[ -e $work/data/train.jsonl || -e $work/model ]]; then
    same_settings data "$settings" "that folder"
  else
    printf '%s\n' "$settings" > "$work/data.settings"
  fi
}

# Downloads

has_md5() { [[ $(md5sum < "$1") == "$2 "* ]]; }

# fetch URL FILE [MD5]: FILE appears once it is whole and right. Until then it is FILE.part, and can be resumed.
fetch() {
  local url=$1 file=$2 md5=${3-} part=$2.part attempt status=0 meter=--no-progress-meter
  is_done "$file" && return
  mkdir -p -- "${file%/*}"
  [[ ! -t 2 ]] || meter=--progress-bar
  if [[ $md5 && -e $part ]] && has_md5 "$part" "$md5"; then
    mv -- "$part" "$file"
    return
  fi
  note "Downloading $url"
  for attempt in {1..5}; do
    status=0
    run curl --fail --location --globoff "$meter" --connect-timeout 30 --speed-limit 1000 --speed-time 60 \
      --continue-at - --output "$part" --url "$url" || status=$?
    case $status in
      18 | 28 | 56 | 92) note "The transfer broke off in attempt $attempt of 5" ;;
      33) note "The server cannot resume, so the download starts again" && rm -- "$part" ;;
      *) break ;;
    esac
  done
  ((status == 0)) || die "Could not download $url. Run the same command again to resume, or use --mirror or --corpus."
  if [[ $md5 ]] && ! has_md5 "$part" "$md5"; then
    rm -- "$part"
    die "$url does not have the MD5 checksum $md5, and was deleted. Run the same command again, or use --mirror."
  fi
  mv -- "$part" "$file"
}

# unpack ARCHIVE MEMBER FOLDER: the archive's folder MEMBER becomes FOLDER, and the archive is deleted.
unpack() {
  local archive=$1 member=$2 folder=$3 draft=$1.unpacking
  rm -rf -- "$draft"
  mkdir -p -- "$draft" "${folder%/*}"
  run tar --extract --gzip --no-same-owner --file "$archive" --directory "$draft" "$member" ||
    die "Could not unpack $archive. If the disk has room, delete that file and run the same command again."
  mv -- "$draft/$member" "$folder"
  rm -rf -- "$draft" "$archive"
}

# fetch_commit REPOSITORY COMMIT MD5 FOLDER: GitHub may compress a commit differently from one day to the next,
# so the checksum is of what the recipe's function `contents` prints in the unpacked folder.
fetch_commit() {
  local url=$mirror/$2.tar.gz draft=$4.unchecked
  is_done "$4" && return
  rm -rf -- "$draft"
  fetch "$url" "$4.tar.gz"
  unpack "$4.tar.gz" "$1-$2" "$draft"
  if ! has_md5 <(LC_ALL=C && cd "$draft" && contents) "$3"; then
    rm -rf -- "$draft"
    die "The files in $url do not have the MD5 checksum $3. Use --mirror or --corpus."
  fi
  mv -- "$draft" "$4"
}

# From training to results

# train TRAIN_MANIFEST VALID_MANIFEST [TOKENIZER]
train() {
  is_done "$work/model" && return
  needs "$@"
  # Until a run has finished, the trainer is the judge of which settings may change.
  rm -f -- "$work/training.settings"
  on_all_ranks train "$config_file" \
    "output=$work/run" "data.train=$1" "data.valid=$2" ${3:+"data.tokenizer=$3"} "${overrides[@]}"
  printf '%s\n' "$training_settings" > "$work/training.settings"
}

# average CHECKPOINTS
average() {
  is_done "$work/model" && return
  [[ -e $work/run/model && -e $work/training.settings ]] || die "$work/run has not finished. Run the train stage."
  rm -rf -- "$work/decode" "$work"/results{,-lm}.md # They describe a model that has been removed.
  once "$work/model" speechconf average "$work/run" --last "$1" --output "$work/model"
}

# What decode and score use: what to add to the names of their files, how to describe the search, and its options.
variant='' search='Greedy search' search_options=()

# use_language_model ORDER: from here on, decode with an n-gram of the training text, tuned on the validation set.
use_language_model() {
  local arpa=$work/data/lm.arpa.gz tuned=$work/decode/$precision/lm.options
  needs "$work/model" "$work"/data/{train,valid}.jsonl
  [[ -e $arpa ]] || rm -f -- "$work"/decode/*/{lm.options,*-lm.jsonl} # They are of an n-gram that has been removed.
  once "$arpa" speechconf lm "$work/data/train.jsonl" --order "$1" --output "$arpa"
  once "$tuned" speechconf tune "$work/data/valid.jsonl" \
    --model "$work/model" --precision "$precision" --normalize none --lm "$arpa" --output "$tuned"
  read -ra search_options < "$tuned"
  variant=-lm search="A beam of 8 with an n-gram (${search_options[*]})"
  search_options+=(--lm "$arpa")
}

# decode SET: transcribe WORK/data/SET.jsonl.
decode() {
  local hypotheses=$work/decode/$precision/$1$variant.jsonl
  needs "$work/model" "$work/data/$1.jsonl"
  # Standard output is kept for the table.
  once "$hypotheses" speechconf evaluate "$work/data/$1.jsonl" "${search_options[@]}" \
    --model "$work/model" --precision "$precision" --normalize none --output "$hypotheses" >&2
}

# score SET...: print a Markdown table, and keep it in WORK. A set with no manifest is marked absent.
score() {
  local name hypotheses json key hundredths rows='' results=$work/results$variant.md
  local -A count
  needs "$work/model"
  for name; do
    if [[ ! -e $work/data/$name.jsonl ]]; then
      rows+="| $name | absent | | | | | |"$'\n'
      continue
    fi
    hypotheses=$work/decode/$precision/$name$variant.jsonl
    needs "$hypotheses"
    json=$(speechconf wer "$work/data/$name.jsonl" "$hypotheses" --normalize none --json)
    for key in errors utterances reference_words substitutions deletions insertions; do
      [[ $json =~ \"$key\":\ ([0-9]+) ]] || die "speechconf wer gave no $key: $json"
      count[$key]=${BASH_REMATCH[1]}
    done
    hundredths=$(((20000 * count[errors] / count[reference_words] + 1) / 2))
    rows+=$(printf '| %s | %d.%02d | %d | %d | %d | %d | %d |' "$name" $((hundredths / 100)) $((hundredths % 100)) \
      "${count[utterances]}" "${count[reference_words]}" \
      "${count[substitutions]}" "${count[deletions]}" "${count[insertions]}")$'\n'
  done
  tee "$results.part" << END
# ${recipe##*/}: $config${overrides[*]:+ ${overrides[*]}}

$search, precision $precision, no text normalisation.

| Set | WER % | Utterances | Words | Substitutions | Deletions | Insertions |
|---|---|---|---|---|---|---|
${rows%$'\n'}
END
  mv -- "$results.part" "$results"
}
