"""Writes the tables of results in the docs from the files in results/. results/README.md has the syntax.

uv run python benchmarks/tables.py [--check]
"""

import functools
import re
import sys
from collections.abc import Sequence
from pathlib import Path

import pandas as pd
from absl import app, flags

from tcoh.report.summary import FEWEST_FOR_INTERVAL, figure_text

_CHECK = flags.DEFINE_bool("check", False, "Change nothing, and fail if a page is out of date.")
_ROOT = Path(__file__).parents[1]
_MARKED_TABLE = re.compile(r"^(<!-- table: (\w+) -->\n)(?:\|.*\n)*", re.MULTILINE)


@functools.cache
def rows_of(name: str) -> pd.DataFrame:
    return pd.read_csv(_ROOT / f"results/{name}.csv", dtype={"test_set": str})


def figure(name: str, test_set: str, method: str, column: str = "accuracy", bare: str = "") -> str:
    """A mean with its spread, unless it is to be `bare`."""
    rows = rows_of(name).query("test_set == @test_set")
    found = rows[(rows.strategy == method) | (rows.model + "/" + rows.strategy == method)]
    if len(found) != 1:
        raise LookupError(f"results/{name}.csv has {len(found)} rows for {method} on {test_set}")
    row, stored = found.iloc[0], "accuracy" if column == "error" else column
    mean = 100 - row[stored] if column == "error" else row[stored]
    sign, interval = "+" * column.startswith(("gain", "difference")), row.get(f"{stored}_interval")
    if column == "runs":
        return str(mean)
    count = FEWEST_FOR_INTERVAL if column == "error" else row.get(f"{stored}_count", FEWEST_FOR_INTERVAL)
    if pd.isna(interval) or (column == "start" and not interval) or bare:  # Such a start is all the runs'.
        count = 1
    low, high = (row.get(f"{stored}_{end}", mean) for end in ("low", "high"))
    up = 1e-9  # Halves round up.
    return figure_text(mean + up, interval, low + up, high + up, int(count), sign).replace("-", "−")


def filled(template: str) -> str:
    def value(field: re.Match[str]) -> str:
        if "," in field[1]:
            return figure(*field[1].split(", "))
        return (_ROOT / f"results/{field[1]}.md").read_text("utf-8").strip()

    return re.sub(r"\{(.*?)\}", value, template).strip() + "\n"


def main(_: Sequence[str]) -> None:
    _, *parts = re.split(
        r"^## (\w+)\n", (_ROOT / "results/templates.txt").read_text("utf-8"), flags=re.MULTILINE
    )
    tables = dict(zip(parts[::2], map(filled, parts[1::2]), strict=True))
    for page in [_ROOT / "README.md", *_ROOT.glob("docs/**/*.md")]:
        text = page.read_text("utf-8")
        if (new := _MARKED_TABLE.sub(lambda marked: marked[1] + tables[marked[2]], text)) == text:
            continue
        if _CHECK.value:
            sys.exit(f"{page.name} differs from results/. Run benchmarks/tables.py.")
        page.write_text(new, "utf-8")


if __name__ == "__main__":
    app.run(main)
