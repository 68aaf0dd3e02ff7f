#!/usr/bin/env bash
# Runs one config on this machine, with the results in runs/NAME. Run it again to resume.
#   launch/workstation.sh CONFIG [flags of tcoh run ...]
set -euo pipefail

config=${1:?usage: launch/workstation.sh CONFIG [flags of tcoh run ...]}
shift
exec uv run --project "$(dirname "$0")/.." \
  tcoh run --config="$config" --workdir="runs/$(basename "$config" .yaml)" "$@"
