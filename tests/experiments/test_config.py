import pytest
import yaml

from tcoh import InputError
from tcoh.experiments.config.reading import load_experiment, parse_experiment, shipped_configs
from tcoh.experiments.jobs.kinds import find_methods


@pytest.mark.parametrize("name", shipped_configs())
def test_shipped_configs_are_valid_and_survive_saving(name):
    experiment = load_experiment(name)
    assert all(find_methods(config) for config in experiment.resolved().values())
    assert (
        parse_experiment(yaml.safe_load(yaml.safe_dump(experiment.to_dict()))).to_dict()
        == experiment.to_dict()
    )
    assert f"--config={name} " in shipped_configs()[name].read_text("utf-8")


@pytest.mark.parametrize("text", ["supt,sst_a", "[supt, sst_a]", "('supt', 'sst_a')"])
def test_overrides_are_read_from_text(text):
    config = load_experiment(
        "demo", {"strategies": text, "hsr.step": "1e-3", "htm.partial_fields": "False"}
    ).config
    assert (config.strategies, config.hsr.step, config.htm.partial_fields) == (
        ("supt", "sst_a"),
        0.001,
        False,
    )


def test_an_override_holds_in_every_case_and_cases_can_be_picked():
    cases = load_experiment(
        "ablation", {"cases": "capacity_500,no_bridges", "memory.capacity": "700"}
    ).resolved()
    assert {name: (each.memory.capacity, each.memory.bridge) for name, each in cases.items()} == {
        "capacity_500": (700, 0.35),
        "no_bridges": (700, 1000),
    }


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"run": "3"}, "Did you mean 'runs'"),
        ({"runs": "0"}, "runs must be from 1"),
        ({"runs": "2.5"}, "whole number"),
        ({"hsr.step": "nan"}, "hsr.step must be"),
        ({"strategies": ""}, "one or more"),
        ({"strategies": "sst_z"}, "Valid choices: .*sst_m.*tent"),
        ({"strategies": "sst_m"}, "htm_memory/sst_m"),
        ({"strategies": "tent"}, "cnn/tent"),
        ({"model": "lenet"}, "Valid choices: htm"),
        ({"hsr.tuned": "pcg9"}, "pcg3"),
        ({"guard.scope": "some"}, "sst_m, all, none"),
        ({"cases": "one"}, "unknown case"),
    ],
)
def test_mistakes_get_the_valid_choices(overrides, message):
    with pytest.raises(InputError, match=message):
        find_methods(load_experiment("demo", overrides).config)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_as_editors_save_them(tmp_path, encoding):
    (path := tmp_path / "mine.yaml").write_bytes("# größe\r\nruns: 2\r\nhsr.step: 1e-3\r\n".encode(encoding))
    config = load_experiment(str(path)).config
    assert (config.runs, config.hsr.step) == (2, 0.001)


@pytest.mark.parametrize(
    "text",
    [
        *("", "runs = 2", "runs: [", "cases: [a]", "cases: {a: {rnus: 1}}", "data: norb"),
        *("hsr: {step: 0.5}\nhsr: {knee: 0.2}", "hsr: {step: 0.5}\nhsr.step: 0.2", "cases: {a: , a: }"),
    ],
)
def test_a_bad_file_is_named(tmp_path, text):
    (path := tmp_path / "mine.yaml").write_text(text)
    with pytest.raises(InputError, match=r"mine\.yaml"):
        load_experiment(str(path))


def test_cases_keep_their_names_and_cannot_all_be_dropped(tmp_path):
    (path := tmp_path / "mine.yaml").write_text("cases: {on: {htm.partial_fields: yes}, off: {runs: 2}}")
    assert load_experiment(str(path)).cases == {"on": {"htm.partial_fields": True}, "off": {"runs": 2}}
    with pytest.raises(InputError, match="one or more of: on, off"):
        load_experiment(str(path), {"cases": ""})
