import numpy as np
import pytest

from tcoh.data import resize


def test_a_pixel_that_straddles_two_is_shared_between_them():
    np.testing.assert_allclose(resize.box_mean(np.array([[0, 3, 9]]), 2), [[1, 7], [1, 7]], rtol=1e-6)


@pytest.mark.parametrize("shape", [(96, 96), (32, 32), (48, 20)])
def test_it_equals_block_means_of_an_enlarged_image(shape):
    image = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
    enlarged = image.repeat(32, 0).repeat(32, 1).reshape(32, shape[0], 32, shape[1])
    np.testing.assert_allclose(resize.to_frames(image), enlarged.mean((1, 3)) / 255, atol=1e-6)


def test_white_never_exceeds_one():
    assert all(resize.to_frames(np.full((size, size), 255)).max() <= 1 for size in range(1, 130))
