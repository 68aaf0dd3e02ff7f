# Runs one config on a Google Cloud TPU through SkyPilot. It has not been run on a cloud. From the checkout:
#   sky jobs launch launch/sky_tpu.yaml --env CONFIG=madnn_cifar10 --env WORKDIR=gs://BUCKET/NAME
# For a pod of several hosts, name a larger TPU below and add --env FLAGS=--distributed.
name: tcoh
workdir: .
resources:
  infra: gcp
  accelerators: tpu-v6e-4
  accelerator_args:
    runtime_version: v2-alpha-tpuv6e
  use_spot: true
envs:
  CONFIG: null
  WORKDIR: null
  FLAGS: ""  # Further flags of tcoh run.
setup: |
  pip install uv
  uv sync --locked --no-dev --extra tpu --extra gcs
run: |
  exec .venv/bin/tcoh run --config="$CONFIG" --workdir="$WORKDIR" $FLAGS
