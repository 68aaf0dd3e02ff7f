# Runs one config on a cloud GPU through SkyPilot. It has not been run on a cloud. From the checkout:
#   sky jobs launch launch/sky_gpu.yaml --env CONFIG=madnn_cifar10 --env WORKDIR=gs://BUCKET/NAME
# After a preemption SkyPilot starts the job again, and it resumes from the bucket.
name: tcoh
workdir: .
resources:
  infra: gcp
  accelerators: L4:1
  memory: 16+
  use_spot: true
envs:
  CONFIG: null
  WORKDIR: null
  FLAGS: ""  # Further flags of tcoh run.
setup: |
  pip install uv
  uv sync --locked --no-dev --extra cuda12 --extra gcs
run: |
  if [ "$SKYPILOT_NUM_NODES" -gt 1 ]; then  # With --num-nodes N.
    first=$(echo "$SKYPILOT_NODE_IPS" | head -n 1)
    FLAGS="$FLAGS --coordinator=$first:8476 --processes=$SKYPILOT_NUM_NODES --process=$SKYPILOT_NODE_RANK"
  fi
  exec .venv/bin/tcoh run --config="$CONFIG" --workdir="$WORKDIR" $FLAGS
