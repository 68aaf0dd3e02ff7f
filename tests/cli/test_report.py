import shutil
from pathlib import Path

import pytest
from PIL import Image

from tcoh.report.summary import ONE_START

SAMPLE = Path(__file__).parents[1] / "samples/workdir_1"


@pytest.fixture
def workdir(tmp_path):
    return shutil.copytree(SAMPLE, tmp_path / "first")


def test_a_saved_job_is_redrawn_also_after_a_spreadsheet_saved_it(tcoh, workdir):
    (workdir / "summary.md").unlink()
    (workdir / "curves.csv").write_text((SAMPLE / "curves.csv").read_text(), "utf-8-sig", newline="\r\n")
    assert tcoh("report", workdir).code == 0
    redrawn, note = (workdir / "summary.md").read_bytes(), f"{ONE_START}\n\n".encode()
    assert note in redrawn and redrawn.replace(note, b"") == (SAMPLE / "summary.md").read_bytes()
    assert Image.open(workdir / "curves.png").width > 500


def test_jobs_are_compared_and_left_alone(tcoh, workdir, tmp_path):
    other = shutil.copytree(SAMPLE, tmp_path / "$second$")
    printed = tcoh("report", workdir, other, f"--out={tmp_path}/both").out
    assert "first: " in printed
    assert "$second$: " in printed
    assert (tmp_path / "both/curves.png").exists()
    assert "is a workdir" in tcoh("report", workdir, other, f"--out={other}").err
    assert not (other / "curves.png").exists()


@pytest.mark.parametrize(
    ("name", "spoil", "message"),
    [
        ("record.json", None, "not a workdir"),
        ("curves.csv", lambda text: text.replace(",", ";"), "curves.csv cannot be read"),
        ("curves.csv", lambda text: text.replace("0.", "x."), "curves.csv cannot be read"),
        ("curves.csv", lambda text: text + text.splitlines()[1], "a row twice"),
        ("curves.csv", lambda text: text[: text.rindex("\n", 0, -1)], "lacks a row of measures.csv"),
        ("measures.csv", lambda text: text[: text.rindex("\n", 0, -1)], "lacks a row of curves.csv"),
        ("measures.csv", lambda text: text.replace("entropy", "bits"), "column entropy"),
        ("record.json", lambda text: text.replace('"description"', '"words"'), "record.json is damaged"),
        ("measures.csv", lambda text: "", "measures.csv cannot be read"),
    ],
)
def test_a_bad_workdir_is_named(tcoh, workdir, name, spoil, message):
    (workdir / name).write_text(spoil((workdir / name).read_text())) if spoil else (workdir / name).unlink()
    result = tcoh("report", workdir)
    assert (result.code, message in result.err) == (2, True)


def test_an_unfinished_job_is_reported_with_what_it_lacks(tcoh, workdir):
    (workdir / "curves.csv").unlink()
    record = workdir / "record.json"
    record.write_text(record.read_text().replace('"runs": 1', '"runs": 3'))
    assert "Missing: 2 of 3 runs of memory/sst_m" in tcoh("report", workdir).out
    result = tcoh("report", workdir, "--format=csv")
    assert (len(result.out.splitlines()), "2 of 3 runs" in result.err) == (2, True)
    shutil.rmtree(workdir / "parts")
    result = tcoh("report", workdir)
    assert (result.code, "has not finished a run" in result.err) == (2, True)


def test_a_reused_folder_keeps_no_picture_of_an_earlier_report(tcoh, workdir, tmp_path):
    (out := tmp_path / "report").mkdir()
    (out / "memory.png").write_bytes(b"stale")
    assert tcoh("report", workdir, f"--out={out}").code == 0
    assert sorted(path.name for path in out.iterdir()) == ["curves.png", "summary.md"]


@pytest.mark.slow
def test_pictures(tcoh, tmp_path):
    small = ["--config.data.batches=2", "--config.htm.level2_coincidences=40", "--config.htm.winners=2"]
    assert tcoh("pictures", "--config=demo", f"--out={tmp_path}", *small).code == 0
    for name in ("filters", "groups", "sequences"):
        assert len(Image.open(tmp_path / f"{name}.png").convert("L").getcolors()) > 50
