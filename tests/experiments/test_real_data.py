import pandas as pd
import pytest

from tcoh.experiments.config import load_experiment
from tcoh.experiments.job import run_job


@pytest.mark.parametrize(
    ("config", "strategy", "start", "end"),
    [
        ("norb_htm", "sst_a", 0.8, 0.9),
        ("norb50_memory", "sst_m", 0.35, 0.68),
        ("coil_memory", "sst_m", 0.72, 0.92),
    ],
)
def test_label_free_tuning_gains_on_real_data(real_data, tmp_path, config, strategy, start, end):
    experiment = load_experiment(config, {"runs": 1, "strategies": strategy, "data.mindists": 1})
    run_job(experiment, tmp_path, real_data, lambda *_: None)
    accuracy = pd.read_csv(tmp_path / "curves.csv").accuracy
    assert accuracy.iloc[0] > start
    assert accuracy.iloc[-1] > end
