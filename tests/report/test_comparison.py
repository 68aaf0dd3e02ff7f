import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from markdown_it import MarkdownIt
from scipy import stats

from tcoh.cli.main import main
from tcoh.io.text import latex_safe, markdown_safe
from tcoh.report.record import Line, Record, read_record
from tcoh.report.results import write_tables


@pytest.fixture
def job(tmp_path):
    """Writes a workdir whose runs start at 50 % and end at the given accuracies."""

    def write(name, ends, case="", fingerprint="same", kind="incremental", **settings):
        (workdir := tmp_path / name).joinpath("parts").mkdir(parents=True)
        lines = [
            Line(f"0-{number}-0", case, "htm", strategy, len(runs), {"seed": 0, "hsr.step": 0.1} | settings)
            for number, (strategy, runs) in enumerate(ends.items())
        ]
        data = [{"description": f"{fingerprint} toys", "fingerprint": fingerprint}]
        (workdir / "record.json").write_text(Record(2, {"experiment": kind}, data, [], lines).to_json())
        measures = dict.fromkeys(
            ["sequence_accuracy", "entropy", "first_batch_accuracy", "frame_accuracy", "validation"], 1
        )
        for line in lines:
            for run, end in enumerate(ends[line.strategy]):
                rows = [
                    {"test_set": "t", "run": run, "batch": k, "accuracy": x} | measures
                    for k, x in [(1, 0.5), (2, end)]
                ]
                line.path(workdir, run).write_text(json.dumps({"curves": rows}))
        write_tables(workdir)
        return str(workdir)

    return write


@pytest.fixture
def report(capsys):
    def run(*arguments, form="csv"):
        assert main(["report", *arguments, f"--format={form}"]) == 0
        printed = capsys.readouterr().out
        return pd.read_csv(io.StringIO(printed)) if form == "csv" else printed

    return run


A, B = [0.6, 0.7, 0.9, 0.55, 0.8], [0.62, 0.73, 0.91, 0.59, 0.8]


@pytest.mark.parametrize("case", ["", "seed={}"])
def test_the_runs_of_a_seed_share_a_start_so_seeds_are_pooled_and_paired_as_wholes(job, report, case):
    jobs = [
        job(f"{seed}", {"a": [a - 0.05, a + 0.05], "b": [b, b]}, case.format(seed), seed=seed)
        for seed, (a, b) in enumerate(zip(A, B, strict=True))
    ]
    a, b = report(*jobs).itertuples()
    low, high = stats.ttest_rel(B, A).confidence_interval()
    assert (b.seeds, b.runs, b.against, b.pairs, b.test_set) == (5, 10, "htm/a", 5, "t")
    np.testing.assert_allclose([b.difference, b.difference_interval], [2, 50 * (high - low)], atol=1e-3)
    low, high = stats.ttest_1samp(A, 0).confidence_interval()
    np.testing.assert_allclose(
        [a.start, a.accuracy, a.gain, a.accuracy_interval], [50, 71, 21, 50 * (high - low)], atol=1e-3
    )
    assert report(*jobs, "--against=b").difference[0] == -2


def test_few_splits_get_their_range_and_another_measure_can_be_asked_for(job, report, capsys):
    workdir = job("one", {"a": A[:3]}, kind="places")
    assert "$73.3$ ($60.0$ to $90.0$)" in report(workdir, form="latex")
    assert report(workdir).loc[0, ["gain_low", "gain_high", "gain_count"]].tolist() == [10, 40, 3]
    assert report(workdir, "--measure=frame_accuracy").accuracy[0] == 100
    assert main(["report", workdir, "--format=csv", "--measure=edit"]) == 2
    assert "frame_accuracy" in capsys.readouterr().err


def test_a_split_counts_once_however_many_seeds_repeat_it(job, report):
    jobs = [job(f"{seed}", {"a": np.add(A, seed / 50).tolist()}, kind="places", seed=seed) for seed in (0, 1)]
    (a,), (low, high) = report(*jobs).itertuples(), stats.ttest_1samp(A, 0).confidence_interval()
    np.testing.assert_allclose(
        [a.runs, a.accuracy, a.accuracy_interval], [5, 72, 50 * (high - low)], atol=1e-3
    )


@pytest.mark.parametrize(
    ("other", "pairs"),
    [
        ({}, 5),
        ({"hsr.step": 0.2}, 5),
        ({"seed": 1, "hsr.step": 0.2}, 0),
        ({"seed": 1, "arguments.f.x": 1}, 0),
    ],
)
def test_other_jobs_stay_apart_and_pair_only_runs_of_one_seed(job, report, other, pairs):
    table = report(job("one", {"a": A}), job("two", {"a": B}, **other))
    assert (list(table.workdir), list(table.runs), table.pairs[1]) == (["one", "two"], [5, 5], pairs)


def test_jobs_on_other_data_are_neither_pooled_nor_paired(job, report):
    table = report(job("one", {"a": A}), job("two", {"a": B}, fingerprint="other", seed=1))
    assert (list(table.data), table.difference.isna().all()) == (["same toys", "other toys"], True)


@pytest.mark.parametrize(
    ("cases", "names"),
    [
        ({"a": {"data.folder": "a"}, "a b": {"data.folder": "b"}}, ["a x=1", "a x=2", "a b x=1", "a b x=2"]),
        ({"a": {"data.name": "norb"}, "b": {"data.name": "coil"}}, ["a x=1", "a x=2", "b x=1", "b x=2"]),
        ({"a": {"data.task": "home"}, "b": {"data.task": "away"}}, ["a x=1", "a x=2", "b x=1", "b x=2"]),
        ({}, [f"data.folder=my {folder} x={x}" for folder in "ab" for x in (1, 2)]),
    ],
)
def test_the_cases_of_one_method_are_paired_only_within_a_data_set(job, report, cases, names):
    workdir = Path(job("one", {"w": [0.6], "x": [0.7], "y": [0.2], "z": [0.5]}))
    record = read_record(workdir)
    lines = []
    for line, name in zip(record.lines, names, strict=True):
        changes = {k: v for k, v in cases.get(name[:-4], {}).items() if k != "data.folder"}
        lines.append(line._replace(case=name, strategy="sst_a", settings=line.settings | changes))
    record = record._replace(config=record.config | {"cases": cases}, lines=lines)
    (workdir / "record.json").write_text(record.to_json())
    write_tables(workdir)
    table = report(str(workdir))
    np.testing.assert_allclose(table.difference, [np.nan, 10, np.nan, 30])
    assert table.against.dropna().tolist() == [f"{names[0]}/t", f"{names[2]}/t"]


def test_names_stay_text_in_every_format(job, report):
    name = r"=a_b&c|*d*<e>\$5%"
    workdir = job("one", {"x_y": A, name: B})
    assert report(workdir).strategy[1] == f"'{name}"
    (row,) = (line for line in report(workdir, form="latex").splitlines() if "=a" in line)
    cells = [cell.strip() for cell in row.removesuffix(r"\\").split(" & ")]
    assert cells[2] == r"=a\_b\&c\textbar{}{*}d{*}\textless{}e\textgreater{}\textbackslash{}\$5\%"
    assert cells[3:] == ["5", "$50.0$", r"$73.0 \pm 16.3$", r"$+23.0 \pm 16.3$", r"$+2.0 \pm 2.0$"]
    html = MarkdownIt().enable("table").render(report(workdir, form="markdown"))
    assert r"<td>=a_b&amp;c|*d*&lt;e&gt;\$5%</td>" in html
    assert "<td>x_y</td>" in html


def test_any_text_survives_markdown_and_leaves_latex_no_special_character():
    rng, parser = np.random.default_rng(0), MarkdownIt().enable(["table", "strikethrough"])
    for _ in range(300):
        text = "".join(rng.choice(list("ab1_*|\\`[]()<>&~$#%^{}!-"), 8))
        *_, cell = (token for token in parser.parse(f"|h|\n|-|\n| {markdown_safe(text)} |") if token.children)
        assert [(token.type, token.content) for token in cell.children] == [("text", text)]
        escaped = latex_safe(text)
        assert all(escaped[k - 1] == "\\" for k, character in enumerate(escaped) if character in "&%$#_")
        assert not {*escaped} & {*"~^<>|"}


def test_an_unknown_reference_gets_the_choices(job, capsys):
    assert main(["report", job("one", {"a": A, "b": B}), "--format=csv", "--against=c"]) == 2
    assert "htm/a, htm/b" in capsys.readouterr().err
