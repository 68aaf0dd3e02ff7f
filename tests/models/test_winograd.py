import jax
import numpy as np
import pytest

from tcoh.models.layers import native_convolve
from tcoh.models.winograd import winograd_convolve


@pytest.mark.parametrize("shape", [(1, 4, 4, 1), (3, 8, 12, 5), (10, 32, 32, 2)])
def test_outputs_and_gradients_equal_a_direct_convolutions(shape):
    rng = np.random.default_rng(0)
    maps, kernel, cotangent = (
        rng.normal(size=size).astype(np.float32) for size in (shape, (3, 3, shape[3], 3), (*shape[:3], 3))
    )

    def with_gradients(convolve):
        outputs, pull_back = jax.vjp(convolve, maps, kernel)
        return outputs, *pull_back(cotangent)

    expected = with_gradients(lambda maps, kernel: native_convolve(maps, kernel, padding="SAME"))
    for ours, direct in zip(with_gradients(winograd_convolve), expected, strict=True):
        np.testing.assert_allclose(ours, direct, atol=2e-5 * np.abs(direct).max())
