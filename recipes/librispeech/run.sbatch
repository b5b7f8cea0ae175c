#!/usr/bin/env bash
# The recipe as a Slurm job on two machines of eight GPUs, which requeues itself until it has finished.
# Submit it from the project's folder. Options before the file's name replace those below, and those after go to run.sh:
#
#   sbatch --partition NAME --nodes 4 recipes/librispeech/run.sbatch --corpus /data/LibriSpeech --config conformer-l
#
#SBATCH --job-name=librispeech
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=8
#SBATCH --gpus-per-node=8
#SBATCH --cpus-per-task=8
#SBATCH --mem=0
#SBATCH --time=4:00:00
#SBATCH --signal=B:USR1@300
#SBATCH --requeue
#SBATCH --open-mode=append

# This script runs once, on the first machine. Only training goes to every task.
export SRUN_CPUS_PER_TASK=$SLURM_CPUS_PER_TASK
# In the background, because bash would hold a signal back until a command in the foreground has ended.
recipes/librispeech/run.sh --launcher 'srun --kill-on-bad-exit' "$@" &
recipe=$!
trap 'kill -USR1 "$recipe"; wait "$recipe" || scontrol requeue "$SLURM_JOB_ID"; exit' USR1
wait "$recipe"
