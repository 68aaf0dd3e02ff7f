"""launch/accelerator.py, shortened, on the CPU."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

SCRIPT = Path(__file__).parents[2] / "launch/accelerator.py"


@pytest.fixture
def call(tmp_path, users_variables, compile_once):
    variables = users_variables() | compile_once | {"XLA_FLAGS": os.environ["XLA_FLAGS"]}
    return lambda *flags: subprocess.run(
        [sys.executable, SCRIPT, *flags], cwd=tmp_path, env=variables, capture_output=True, text=True
    )


def test_it_is_refused_without_its_inputs(call):
    refused = call("--data_dir=.")
    assert (refused.returncode, refused.stderr.count("\n")) == (2, 1) and "--pack" in refused.stderr


@pytest.mark.slow
def test_it_packs_its_inputs_stops_in_time_resumes_and_names_the_device(call, tmp_path):
    rng = np.random.default_rng(0)
    names = "airplane automobile bird cat deer dog frog horse ship truck"
    for part in ("train", "test"):
        for name in names.split():
            (folder := tmp_path / "whole/cifar-10-jpeg" / part / name).mkdir(parents=True)
            for number in range(4):
                Image.fromarray(rng.integers(256, size=(32, 32, 3), dtype=np.uint8)).save(
                    folder / f"{number}.jpg"
                )
    assert call("--data_dir=whole", "--pack=inputs").returncode == 0
    flags = ["--data_dir=inputs", "--out=out", "--short"]
    assert call(*flags, "--minutes=0.7501").returncode == 3
    finished = call(*flags, "--minutes=60")
    results = (tmp_path / "out/results.md").read_text("utf-8")
    assert finished.returncode == 0, results
    record = json.loads((tmp_path / "out/results.json").read_text())
    assert [step["outcome"] for step in record["steps"].values()] == ["passed"] * 5
    assert results.startswith("# 1 x ") and "vmap,one_by_one," in results and "| sst_p " in results
    assert call(*flags).stderr.count("speed of") == 0
    other = call(*flags[:-1])
    assert other.returncode == 2 and "shortened" in other.stderr
