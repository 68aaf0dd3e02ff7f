"""Backbones from Hugging Face, from ONNX files and from code, and what a model records of them."""

import json
import sys

import jax
import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from PIL import Image

import tcoh
from tcoh import plugins
from tcoh.features import hub
from tcoh.features.registry import make_encoder
from tcoh.models.transformer import swiglu
from tcoh.watch.learning.keeping import Keeper
from tcoh.watch.plans import ModelPlan

# From timm 1.0.32 and transformers 5.27.1, on `pattern` at 112 px: the first six features' means over the
# cells
# or tokens, and the norm of all.
REFERENCES = {
    "timm/mobilenetv3_small_100.lamb_in1k": ([1.7128, 2.4814, -0.0371, 0, 1.0249, 0.478], 139.7347),
    "timm/mobilenetv2_100.ra_in1k": ([0, 0, 0, 0.3727, 0.0168, 0], 158.9288),
    "facebook/dinov2-with-registers-small": ([0.0144, -0.5749, -1.5201, 0.788, 1.9004, -0.9486], 208.7567),
    "facebook/dinov2-base": ([-1.2506, 1.6577, 0.5796, 0.0616, -2.4322, 3.219], 402.7586),
}
CODE = "def colours(images):\n    return 1000 * images[:, ::8, ::8, {}]\n"


def pattern():
    y, x, channel = np.ogrid[:112, :112, :3]
    return np.float32(0.5 + 0.5 * np.sin(0.11 * y * (channel + 1) + 0.07 * x * (3 - channel) + 0.002 * x * y))


def pictures(colour, seed=0):
    rng = np.random.default_rng(seed)
    return [(rng.integers(60, size=(32, 32, 3)) + colour).astype(np.uint8) for _ in range(6)]


CLIPS = {"red": pictures((150, 0, 0)), "blue": pictures((0, 0, 150))}


def labels(model):
    return [
        found.label for found in model.predict([pictures((150, 0, 0), 1)[0], pictures((0, 0, 150), 1)[0]])
    ]


def write_graph(path, shape=("batch", 3, 16, 16), kind=onnx.TensorProto.FLOAT, metadata=(), **saving):
    """It doubles its input."""
    steps = [
        helper.make_node("Cast", ["x"], ["floats"], to=1),
        helper.make_node("Mul", ["floats", "two"], ["y"]),
    ]
    ends = [[helper.make_tensor_value_info(*end, shape)] for end in (("x", kind), ("y", 1))]
    graph = helper.make_graph(steps, "double", *ends, [numpy_helper.from_array(np.float32([2]), "two")])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    helper.set_model_props(model, dict(metadata))
    onnx.save(model, path, **saving)
    return str(path)


@pytest.mark.usefixtures("pretrained")
@pytest.mark.parametrize("name", REFERENCES)
def test_a_network_from_the_hub_matches_its_reference(name):
    encoder, (means, norm) = make_encoder(name, 112), REFERENCES[name]
    with jax.default_matmul_precision("highest"):
        found = np.asarray(jax.jit(encoder.backbone.network.tokens)(encoder.weights, pattern()[None]))
    np.testing.assert_allclose(found.reshape(-1, found.shape[-1]).mean(axis=0)[:6], means, atol=1e-3)
    assert np.linalg.norm(found) == pytest.approx(norm, rel=1e-4)


@pytest.mark.usefixtures("pretrained")
def test_a_model_records_the_commit_of_its_network_and_opens_without_asking_for_its_description(
    tmp_path, monkeypatch
):
    tcoh.fit(CLIPS, backbone="timm/mobilenetv2_100.ra_in1k+histograms", size=96, crop=False).save(
        tmp_path / "m"
    )
    header = json.loads(np.load(tmp_path / "m")["tcoh_model"].item())
    assert len(header["origin"]["revision"]) == 40
    assert header["views"] == ["features", "scene tokens", "edges", "colours", "scene colours"]
    monkeypatch.delattr(hub, "read_config")
    assert labels(tcoh.load(tmp_path / "m")) == ["red", "blue"]


def test_the_largest_dinov2_gates_its_second_half_by_its_first():
    np.testing.assert_allclose(swiglu(np.float32([0, 1, 5, 2])), [0, 2 / (1 + np.exp(-1))], rtol=1e-6)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ('{"model_type": "vit"}', "some/net is not DINOv2, SigLIP"),
        ('{"architecture": "tf_mobilenetv3_small_100"}', "some/net is not DINOv2, SigLIP"),
        ("[1", "config.json: missing, or not the description"),
    ],
)
def test_another_family_is_refused_before_any_weights_are_read(tmp_path, config, message):
    (tmp_path / "config.json").write_text(config)
    with pytest.raises(tcoh.InputError, match=message):
        make_encoder("some/net", weights_path=str(tmp_path))


@pytest.mark.parametrize(
    ("graph", "expected"),
    [
        ({}, [2, 0.4, 0]),
        ({"shape": (1, "side", "side", 3), "kind": onnx.TensorProto.UINT8}, [510, 102, 0]),
        ({"metadata": {"mean": "[1, 0, 0.5]", "std": "0.5"}}, [0, 0.8, -2]),
        ({"save_as_external_data": True, "size_threshold": 0}, [2, 0.4, 0]),
    ],
)
def test_an_onnx_file_gets_the_pixels_that_it_asks_for(tmp_path, graph, expected):
    Image.new("RGB", (20, 20), (255, 51, 0)).save(tmp_path / "flat.png")
    found = tcoh.embed(tmp_path / "flat.png", write_graph(tmp_path / "net.onnx", **graph)).features
    np.testing.assert_allclose(found, [expected], atol=0.01)


def test_a_model_holds_its_onnx_file(tmp_path):
    tcoh.fit(CLIPS, backbone=write_graph(tmp_path / "net.onnx"), crop=False).save(tmp_path / "m")
    (tmp_path / "net.onnx").unlink()
    assert labels(model := tcoh.load(tmp_path / "m")) == ["red", "blue"]
    assert not model.state.self_contained  # Or a move would pack the next backbone too.


def test_a_graph_in_a_model_cannot_read_other_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = tcoh.fit(
        CLIPS, backbone=write_graph("net.onnx", save_as_external_data=True, size_threshold=0), crop=False
    )
    model.state.encoder.weights["graph"] = np.fromfile("net.onnx", np.uint8)
    model.save("m")
    with pytest.raises(tcoh.InputError, match="it names other files"):
        tcoh.load("m")


def test_a_bad_onnx_file_is_named(tmp_path):
    (tmp_path / "text.onnx").write_text("no graph")
    for name, size, message in (
        (tmp_path / "absent.onnx", None, "absent.onnx: no such file"),
        (tmp_path / "text.onnx", None, "text.onnx: not an ONNX file"),
        (write_graph(tmp_path / "grey.onnx", (1, 1, 8, 8)), None, r"grey.onnx must take .* \[1, 1, 8, 8\]"),
        (write_graph(tmp_path / "fixed.onnx"), 32, "fixed.onnx must be 16"),
    ):
        with pytest.raises(tcoh.InputError, match=message):
            make_encoder(str(name), size)


def test_a_model_runs_only_code_that_the_user_names_and_checks_what_it_gives(tmp_path, monkeypatch):
    def as_in_a_new_process(channels):
        (tmp_path / "my_features.py").write_text(CODE.format(channels))
        sys.modules.pop("my_features", None)
        monkeypatch.setattr(plugins, "_trusted", set())

    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    as_in_a_new_process(":")
    tcoh.fit(CLIPS, backbone="my_features:colours", crop=False).save(path := tmp_path / "m")

    as_in_a_new_process("0:3")
    for named in (None, "my_features:other"):
        with pytest.raises(tcoh.InputError, match=r"'my_features:colours'.*TCOH_BACKBONE"):
            tcoh.load(path, backbone=named)
    assert "my_features" not in sys.modules
    assert labels(tcoh.load(path, backbone="my_features:colours")) == ["red", "blue"]

    as_in_a_new_process(":")
    plan = ModelPlan(
        path=path, out=None, store=None, store_bytes=0, store_seconds=0, blank=("my_features:colours", None)
    )
    assert Keeper(plan, []).open(None).knowledge.classes == ("red", "blue")  # As `watch --backbone` restarts.

    as_in_a_new_process("::-1")
    monkeypatch.setenv("TCOH_BACKBONE", "another:one, my_features:colours")
    with pytest.raises(tcoh.InputError, match="no longer gives the features"):
        tcoh.load(path)
