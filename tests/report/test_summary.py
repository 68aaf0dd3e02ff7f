import pandas as pd
import pytest

from tcoh.io.text import spreadsheet_safe
from tcoh.report.summary import caption, gain_table, guard_report, mean_text, split_table

CURVES = pd.DataFrame(
    {"model": "htm", "strategy": "sst_a", "test_set": "test", "run": [0, 0, 1, 1, 2, 2], "batch": [1, 2] * 3}
).assign(accuracy=[0.5, 0.6, 0.5, 0.7, 0.5, 0.8])


def test_five_runs_get_an_interval_and_fewer_their_range():
    assert mean_text(pd.Series([60, 65, 70, 75, 80])) == "70.0 ± 9.8"  # 2.776 × 7.906 / √5
    assert cells_of(gain_table(CURVES))[3:] == ["50.0", "70.0 (60.0 to 80.0)", "+20.0 (+10.0 to +30.0)"]


def test_footage_has_each_start_the_worst_split_and_the_paired_difference_from_sst_p():
    ours = CURVES.assign(model="kernel", strategy="sst_p", validation=1 - CURVES.run % 2)
    peer = ours.assign(strategy="asot", accuracy=[0.4, 0.7, 0.6, 0.5, 0.5, 0.6])
    row = cells_of(split_table(pd.concat([peer, ours])), -2)
    assert row[2:5] == ["asot", "3", "50.0 (40.0 to 60.0)"]
    assert row[7:] == ["-10.0", "50.0", "-10.0 (-20.0 to +10.0)"]


def cells_of(table, row=-1):
    return [cell.strip() for cell in table.splitlines()[row].split("|")[1:-1]]


def test_one_run_claims_no_interval():
    assert cells_of(gain_table(CURVES[:2]))[3:] == ["50.0", "60.0", "+10.0"]
    assert "interval" not in caption(CURVES[:2], ["toys"])


def test_the_guards_interventions_are_reported():
    batches = pd.DataFrame(
        {"case": "", "model": "memory", "strategy": "sst_m", "guard": ["ok", "drift", "drift"]}
    )
    assert "memory/sst_m: 2 for drift and 0 for collapse, of 3" in guard_report(batches)
    assert guard_report(batches.assign(guard="off")) == ""


@pytest.mark.parametrize(("cell", "safe"), [("=1+1", "'=1+1"), (" @a", "' @a"), ("a=b", "a=b"), (-1, -1)])
def test_text_stays_text(cell, safe):
    assert spreadsheet_safe(cell) == safe
