import jax
import numpy as np
import pytest
from scipy import ndimage

from tcoh.models.mobilenet import MobileNet, convolve
from tcoh.onnx import nodes, runtime, translation

# timm's counts for the layers up to the last maps, with a batch norm's scale and bias.
PARAMETERS = {
    "mobilenetv2_035": 396128,
    "mobilenetv2_100": 2223872,
    "mobilenetv2_140": 4315776,
    "mobilenetv3_small_050": 272288,
    "mobilenetv3_small_100": 927008,
    "mobilenetv3_large_100": 2971952,
}


@pytest.mark.parametrize("architecture", PARAMETERS)
def test_each_width_has_as_many_parameters_as_in_timm(architecture):
    shapes = jax.eval_shape(MobileNet(architecture).init, jax.random.key(0), np.zeros((1, 32, 32, 3)))
    leaves = jax.tree_util.tree_leaves_with_path(shapes)
    is_extra = [path[-1].key == "scale" and path[-2].key in ("squeeze", "excite") for path, _ in leaves]
    assert (
        sum(leaf.size for (_, leaf), extra in zip(leaves, is_extra, strict=True) if not extra)
        == PARAMETERS[architecture]
    )


@pytest.mark.parametrize(("shape", "side", "stride"), [((7, 7), 5, 2), ((4, 3), 3, 1), ((10, 9), 3, 2)])
def test_a_depthwise_convolution_is_a_correlation_of_each_channel(shape, side, stride):
    rng = np.random.default_rng(0)
    maps, kernel, bias = (
        rng.normal(size=size).astype("f") for size in ((2, *shape, 4), (side, side, 1, 4), 4)
    )
    each = [ndimage.correlate(maps[..., k], kernel[None, :, :, 0, k], mode="constant") for k in range(4)]
    expected = np.stack(each, axis=-1)[:, ::stride, ::stride] + bias
    with jax.default_matmul_precision("highest"):
        np.testing.assert_allclose(convolve(maps, kernel, bias, stride), expected, atol=1e-5)


@pytest.mark.parametrize("architecture", ["mobilenetv2_035", "mobilenetv3_small_100"])
def test_its_graph_gives_the_same_maps_and_transposes_only_at_its_ends(architecture):
    module, rng = MobileNet(architecture, stop=6), np.random.default_rng(0)
    image = 3 * rng.normal(size=(1, 33, 33, 3)).astype("f")
    shapes = jax.eval_shape(module.init, jax.random.key(0), image)
    variables = jax.tree.map(lambda leaf: rng.normal(0, 0.4, leaf.shape).astype("f"), shapes)
    graph = translation.translate(
        lambda x: module.apply(variables, x), nodes.graph_input("x", "f", image.shape), "f"
    )
    (found,) = runtime.open_session(nodes.to_model({"maps": graph}).SerializeToString()).run(
        None, {"x": image}
    )
    with jax.default_matmul_precision("highest"):
        np.testing.assert_allclose(found, jax.jit(module.apply)(variables, image), atol=1e-4)
    assert sum(node.operator == "Transpose" for node in nodes.in_order(graph)) == 2
