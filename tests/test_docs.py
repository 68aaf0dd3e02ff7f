import inspect
import operator
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import tcoh
from tcoh.experiments.config.settings import DEFAULTS, TRACED

ROOT = Path(__file__).parents[1]
_, STUDY, FUNCTIONS = re.split(
    "## A study|## Tune from Python", (ROOT / "docs/research.md").read_text("utf-8")
)


@pytest.mark.usefixtures("pretrained")
def test_the_guides_study_ends_in_the_table_that_the_page_shows(as_user, tmp_path):
    own, embedding = re.findall(r"```python\n(.*?)```", STUDY, re.DOTALL)
    (tmp_path / "mine.py").write_text(own, "utf-8")
    for line in re.findall(r"^uv run (.*)", STUDY.replace("\\\n", ""), re.MULTILINE):
        printed = as_user("-m", *shlex.split(line, comments=True)).stdout
    (shown,) = re.findall(r"```latex\n(.*?)```", STUDY, re.DOTALL)

    def outline(table):
        return re.sub(r"\$.*?\$| +", "", table)

    def accuracies(table):
        return [float(re.search(r"[\d.]+", row.split("&")[5])[0]) for row in table.splitlines() if "$" in row]

    assert outline(printed) == outline(shown)
    assert accuracies(printed) == pytest.approx(accuracies(shown), abs=6)
    assert "(600, 768)" in as_user("-c", embedding).stdout


@pytest.mark.slow
def test_the_guides_examples_are_short_and_classify_well():
    examples = re.findall(r"```python\n(.*?)```", FUNCTIONS, re.DOTALL)
    assert len(examples) == 4
    names = {}
    for example, least in zip(examples, (0.8, 0.75, 0.8, 0.95), strict=True):
        assert len(example.splitlines()) < 20
        exec(example, names)
        assert names.pop("accuracy") >= least


def test_the_example_of_sst_p_learns_its_new_places():
    (example,) = re.findall(
        r"```python\n(.*?)```", (ROOT / "docs/methods/sst_p.md").read_text("utf-8"), re.DOTALL
    )
    exec(example, names := {})
    assert names["accuracy"] > 0.98
    assert names["probabilities"].argmax(axis=1).tolist() == [0] * 5


def test_every_public_name_is_documented_with_its_real_arguments():
    page = (ROOT / "docs/reference/python.md").read_text("utf-8")
    methods = re.findall(r"`(Model\.\w+)\(", page)
    for name in [
        *tcoh.__all__,
        *(f"strategies.{strategy}" for strategy in tcoh.strategies.__all__),
        *methods,
    ]:
        found = operator.attrgetter(name)(tcoh)
        listed = re.search(rf"\| `{name}\((.*?)\)` \|", page)
        if not listed:
            assert name in ("InputError", "Model", "strategies")
            continue
        arguments = re.findall(r"\w+", listed[1])
        real = [parameter for parameter in inspect.signature(found).parameters if parameter != "self"]
        assert arguments == (real[: len(arguments)] if "..." in listed[1] else real)


def test_every_key_that_shares_a_program_in_a_sweep_is_documented():
    page = (ROOT / "docs/reference/experiments.md").read_text("utf-8").partition("### Sweeps")[2]
    for section, key in (key.split(".") for key in TRACED):
        assert re.search(rf"`{section}`.*`{key}`", page)


def test_every_section_of_a_config_is_documented():
    page = (ROOT / "docs/reference/experiments.md").read_text("utf-8")
    for key in DEFAULTS:
        assert f"`{key}`" in page or f"`{key.partition('.')[0]}.*`" in page


def test_links_between_pages_lead_somewhere():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            linked = page.parent / target if target else page
            assert linked.exists(), (page, target)
            if anchor:
                headings = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.MULTILINE)
                assert anchor in [
                    re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings
                ]


def test_help_does_not_load_jax():
    code = """if True:
        import contextlib, sys
        from tcoh.cli.main import COMMANDS, main
        for command in COMMANDS:
            with contextlib.suppress(SystemExit):
                main([command, "--help"])
        assert "jax" not in sys.modules"""
    printed = subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, text=True).stdout
    assert "tcoh tune MODEL INPUT" in printed
