#!/usr/bin/env bash
# Runs one config as a Slurm job, with the results in runs/NAME. A requeued job resumes.
# It has not been run on a cluster. Set up the environment (BUILD.md), then from the checkout:
#   sbatch [--gpus=1] launch/slurm.sbatch CONFIG [flags of tcoh run ...]
#   sbatch --nodes=2 --ntasks-per-node=4 --gpus-per-node=4 launch/slurm.sbatch CONFIG   # a task for each GPU
#SBATCH --job-name=tcoh
#SBATCH --cpus-per-task=4
#SBATCH --mem-per-cpu=2G
#SBATCH --time=01:00:00
#SBATCH --signal=TERM@120
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail

config=${1:?usage: sbatch launch/slurm.sbatch CONFIG [flags of tcoh run ...]}
shift
if ((${SLURM_NTASKS:-1} > 1)); then
  set -- --distributed "$@"
fi
# Compute nodes may have no network, so the job leaves the environment as it finds it.
exec srun --cpus-per-task="$SLURM_CPUS_PER_TASK" \
  .venv/bin/tcoh run --config="$config" --workdir="runs/$(basename "$config" .yaml)" "$@"
