#!/usr/bin/env bash
# Runs one config as a Slurm job, with the results in runs/NAME. A requeued job resumes.
# This file has not been run on a cluster. Set up the environment (BUILD.md), then from the checkout:
#   sbatch [--gpus=1] launch/slurm.sbatch CONFIG [flags of tcoh run ...]
#SBATCH --job-name=tcoh
#SBATCH --cpus-per-task=4
#SBATCH --mem=8G
#SBATCH --time=01:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail

config=${1:?usage: sbatch launch/slurm.sbatch CONFIG [flags of tcoh run ...]}
shift
# Compute nodes may have no network, so the job leaves the environment as it finds it.
exec srun uv run --no-sync tcoh run --config="$config" --workdir="runs/$(basename "$config" .yaml)" "$@"
