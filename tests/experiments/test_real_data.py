import pandas as pd
import pytest

from tcoh.experiments.config.reading import load_experiment
from tcoh.experiments.jobs.job import run_job


@pytest.mark.parametrize(
    ("config", "strategy", "start", "gain"),
    [
        ("norb_htm", "sst_a", 0.8, 0.02),
        ("norb50_memory", "sst_m", 0.45, 0.08),
        ("coil_memory", "sst_m", 0.8, 0.06),
    ],
)
def test_label_free_tuning_gains_on_real_data(real_data, tmp_path, config, strategy, start, gain):
    short = {"runs": 1, "strategies": strategy, "data.mindists": 1}
    run_job(load_experiment(config, short), tmp_path, real_data, lambda *_: None)
    accuracy = pd.read_csv(tmp_path / "curves.csv").accuracy
    assert accuracy.iloc[0] > start
    assert accuracy.iloc[-1] > accuracy.iloc[0] + gain
