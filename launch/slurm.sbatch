#!/usr/bin/env bash
# Runs one config as a Slurm job, with the results in runs/NAME. Slurm requeues a job that is preempted or loses
# its node, but not one that runs out of time. So this one stops five minutes early, requeues itself, and resumes.
# It has not been run on a cluster. Set up the environment (BUILD.md), then from the checkout:
#   sbatch [--gpus=1] launch/slurm.sbatch CONFIG [flags of tcoh run ...]
#   sbatch --nodes=2 --ntasks-per-node=4 --gpus-per-node=4 launch/slurm.sbatch CONFIG   # a task for each GPU
#SBATCH --job-name=tcoh
#SBATCH --cpus-per-task=4
#SBATCH --mem-per-cpu=2G
#SBATCH --time=01:00:00
#SBATCH --signal=B:USR1@300
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail

config=${1:?usage: sbatch launch/slurm.sbatch CONFIG [flags of tcoh run ...]}
shift
if ((${SLURM_NTASKS:-1} > 1)); then
  set -- --distributed "$@"
fi

# B: sends the signal to this shell alone. scancel reaches the tasks, and not this shell. It is in the trap, so
# that they stop even if the signal comes just before `wait`.
out_of_time=false
trap 'out_of_time=true; scancel --signal=TERM "$SLURM_JOB_ID" || true' USR1
# Compute nodes may have no network, so the job leaves the environment as it finds it.
srun --cpus-per-task="$SLURM_CPUS_PER_TASK" \
  .venv/bin/tcoh run --config="$config" --workdir="runs/$(basename "$config" .yaml)" "$@" &
step=$!
status=0
wait $step || status=$?
$out_of_time || exit $status

# The tasks get three minutes to save.
for _ in {1..180}; do
  kill -0 $step 2>/dev/null || break
  sleep 1
done
if ((${SLURM_RESTART_COUNT:-0} >= ${TCOH_MOST_REQUEUES:-50})); then
  echo "Not requeued again. One run may be longer than the job: raise --time, or TCOH_MOST_REQUEUES." >&2
  exit 1
fi
scontrol requeue "$SLURM_JOB_ID"
