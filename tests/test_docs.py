import inspect
import operator
import re
import subprocess
import sys
from pathlib import Path

import tcoh
from tcoh.experiments.config.keys import flatten
from tcoh.experiments.config.settings import SWEEPABLE, defaults

ROOT = Path(__file__).parents[1]


def test_library_examples_are_short_and_classify_well():
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "docs/library.md").read_text("utf-8"), re.DOTALL)
    assert len(examples) == 4
    names = {}
    for example, least in zip(examples, (0.8, 0.75, 0.8, 0.95), strict=True):
        assert len(example.splitlines()) < 20
        exec(example, names)
        assert names.pop("accuracy") >= least


def test_every_public_name_is_documented_with_its_real_arguments():
    page = (ROOT / "docs/api.md").read_text("utf-8")
    for name in [*tcoh.__all__, *(f"strategies.{each}" for each in tcoh.strategies.__all__)]:
        found = operator.attrgetter(name)(tcoh)
        listed = re.search(rf"\| `{name}\((.*?)\)` \|", page)
        if not listed:
            assert name in ("InputError", "strategies")
            continue
        arguments = re.findall(r"\w+", listed[1])
        real = list(inspect.signature(found).parameters)
        assert arguments == (real[: len(arguments)] if "..." in listed[1] else real)


def test_every_key_that_can_be_swept_is_documented():
    page = (ROOT / "docs/scale.md").read_text("utf-8")
    for section, key in (each.split(".") for each in SWEEPABLE):
        assert re.search(rf"`{section}`.*`{key}`", page)


def test_every_section_of_a_config_is_documented():
    page = (ROOT / "docs/configs.md").read_text("utf-8")
    for key in flatten(defaults().to_dict()):
        assert f"`{key}`" in page or f"`{key.partition('.')[0]}.*`" in page


def test_links_between_pages_lead_somewhere():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            linked = page.parent / target if target else page
            assert linked.exists(), (page, target)
            if anchor:
                headings = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]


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
