import io
import struct
import zlib

import numpy as np
import pillow_heif
import pytest
from PIL import Image, ImageCms

from tcoh.classifier.intake.inputs import sources_of
from tcoh.data.footage.stills import decode_image
from tcoh.errors import InputError

pillow_heif.register_heif_opener()

STORED_AS = {  # EXIF orientation: how an upright picture is stored.
    1: lambda p: p,
    2: np.fliplr,
    3: lambda p: np.rot90(p, 2),
    4: np.flipud,
    5: lambda p: p.swapaxes(0, 1),
    6: np.rot90,
    7: lambda p: np.rot90(p, 2).swapaxes(0, 1),
    8: lambda p: np.rot90(p, -1),
}


def png(width, height, depth, colour_type, rows=b""):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, depth, colour_type, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")


@pytest.mark.parametrize(
    ("name", "mode", "tolerance"),
    [
        ("a.png", "RGB", 0.5), ("a.bmp", "RGB", 0.5), ("a.png", "RGBA", 0.5), ("a.tif", "CMYK", 0.5),
        ("a.JPG", "RGB", 2), ("a.jpg", "CMYK", 2), ("a.webp", "RGB", 3), ("a.HEIC", "RGB", 3),
        ("a.avif", "RGB", 3), ("a.png", "P", 4),
    ],
)  # fmt: skip
def test_formats_and_modes(media, tmp_path, name, mode, tolerance):
    Image.fromarray(media.scene()).convert(mode).save(
        tmp_path / name, **({} if "tif" in name else {"quality": 95})
    )
    media.assert_shows(media.read(tmp_path / name), [media.scene()], tolerance)


@pytest.mark.parametrize(
    ("name", "dtype", "scale"),
    [
        ("a.png", "u1", 1),
        ("a.png", "u2", 257),
        ("a.tif", ">u2", 257),
        ("a.pgm", "u2", 257),
        ("a.tif", "f4", 1 / 255),
    ],
)
def test_grey(media, tmp_path, name, dtype, scale):
    grey = media.scene()[..., 2]
    Image.fromarray((grey * float(scale)).astype(dtype)).save(tmp_path / name)
    media.assert_shows(media.read(tmp_path / name), [np.dstack([grey] * 3)], 0.5)


def test_sixteen_bit_colour(media, tmp_path):
    rows = b"".join(b"\0" + (row * 257.0).astype(">u2").tobytes() for row in media.scene())
    (tmp_path / "a.png").write_bytes(png(64, 48, 16, 2, rows))
    media.assert_shows(media.read(tmp_path / "a.png"), [media.scene()], 0.5)


@pytest.mark.parametrize(
    ("name", "dtype", "cold", "warm", "expected"),
    [
        ("thermal.tif", "u2", 7960, 8020, (0, 96)),
        ("bright.png", "u2", 32800, 32992, (80, 176)),
        ("celsius.tif", "f4", 20, 37, (0, 255)),
        ("dark_8_bits.png", "u2", 257, 5 * 257, (1, 5)),
        ("colour.png", ">u2", 7960, 8020, (0, 96)),
    ],
)
def test_a_narrow_range_gains_contrast_despite_a_stuck_pixel(tmp_path, name, dtype, cold, warm, expected):
    values = np.where(np.arange(64) < 32, cold, warm)[None].repeat(48, 0).astype(dtype)
    values[0, 0] = 65535
    if name == "colour.png":
        rows = b"".join(b"\0" + row.repeat(3).tobytes() for row in values)
        (tmp_path / name).write_bytes(png(64, 48, 16, 2, rows))
    else:
        Image.fromarray(values).save(tmp_path / name)
    pixels = np.asarray(decode_image(tmp_path / name, name, None))
    assert (pixels[9, 9].tolist(), pixels[9, 50].tolist()) == ([expected[0]] * 3, [expected[1]] * 3)


def test_a_pillow_image_gives_what_its_file_does(media, tmp_path):
    (exif := Image.Exif())[0x0112] = 6
    Image.fromarray(media.scene()).save(tmp_path / "turned.jpg", exif=exif)
    Image.fromarray(media.scene()).save(tmp_path / "turned.tif", exif=exif)
    Image.fromarray(media.scene()[..., 0].astype("u2") * 257).save(tmp_path / "deep.png")
    Image.new("RGBA", (8, 8)).save(tmp_path / "clear.png")
    for path in tmp_path.iterdir():
        with Image.open(path) as image:
            (source,) = sources_of(image, print)
        np.testing.assert_array_equal(source.pictures[0], decode_image(path, "", None))
    with pytest.raises(InputError, match="cannot read this Pillow image"):
        sources_of(Image.open(io.BytesIO((tmp_path / "turned.jpg").read_bytes()[:-200])), print)


@pytest.mark.parametrize("hidden", [0, 255])
def test_transparent_pixels_become_grey(media, tmp_path, hidden):
    rgba, expected = np.dstack([media.scene(), np.full((48, 64), 255, np.uint8)]), media.scene()
    rgba[:, ::2], expected[:, ::2] = (hidden, hidden, hidden, 0), 128
    Image.fromarray(rgba).save(tmp_path / "1.png")
    Image.fromarray(rgba[..., :3]).save(tmp_path / "2.png", transparency=(hidden,) * 3)
    Image.fromarray(np.full((48, 64), hidden * 257, np.uint16)).save(
        tmp_path / "3.png", transparency=hidden * 257
    )
    media.assert_shows(media.read(tmp_path), [expected, expected, np.full((48, 64, 3), 128)], 0.5)


@pytest.mark.parametrize("suffix", [".jpg", ".heic", ".tif"])
@pytest.mark.parametrize("orientation", STORED_AS)
def test_exif_orientation(media, tmp_path, orientation, suffix):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(STORED_AS[orientation](media.scene())).save(tmp_path / f"a{suffix}", exif=exif.tobytes())
    media.assert_shows(media.read(tmp_path / f"a{suffix}"), [media.scene()], 4)


def test_a_colour_profile_is_applied_and_a_broken_one_ignored(media, tmp_path):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    red_is_blue = srgb.replace(b"rXYZ", b"----").replace(b"bXYZ", b"rXYZ").replace(b"----", b"bXYZ")
    Image.fromarray(media.scene()[..., ::-1]).save(tmp_path / "1.png", icc_profile=red_is_blue)
    Image.fromarray(media.scene()).save(tmp_path / "2.png", icc_profile=b"broken")
    media.assert_shows(media.read(tmp_path), [media.scene()] * 2, 1)


def test_a_folder_of_mixed_sizes_is_named_numbered_and_never_thinned(media, tmp_path):
    shapes = {"f1.png": (64, 48), "f2.jpg": (640, 960), "f10.png": (16, 16)}
    pictures = [media.scene(step, *shape) for step, shape in enumerate(shapes.values())]
    for name, picture in zip(shapes, pictures, strict=True):
        Image.fromarray(picture).save(tmp_path / name)
    frames = media.read(tmp_path, fps=0.1)
    media.assert_shows(frames, pictures, 1)
    assert [frame[1:4] for frame in frames] == [
        (i, None, str(tmp_path / name)) for i, name in enumerate(shapes)
    ]


def test_scaling_weighs_pixels_by_the_area_they_share(media, tmp_path):
    noise = np.random.default_rng(0).integers(0, 256, (40, 40, 3), np.uint8)
    Image.fromarray(noise).save(tmp_path / "a.png")
    media.assert_shows(media.read(tmp_path / "a.png"), [noise], 0.6)  # Rounding alone gives 0.25.


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".heic", ".webp", ".avif", ".bmp"])
@pytest.mark.parametrize("kept", [0, 0.1, 0.9])
def test_a_damaged_image_is_named(media, tmp_path, suffix, kept):
    path = tmp_path / f"bad{suffix}"
    Image.fromarray(media.scene()).save(path)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(InputError, match=f"bad{suffix}: "):
        media.read(tmp_path)


def jpeg_claiming(width, height):
    """A valid JPEG whose data runs out early, which decoders fill with grey."""
    file = io.BytesIO()
    Image.new("L", (16, 16), 128).save(file, "JPEG")
    frame_header = b"\xff\xc0\x00\x0b\x08"
    return file.getvalue().replace(
        frame_header + b"\0\x10\0\x10", frame_header + struct.pack(">HH", height, width)
    )


@pytest.mark.parametrize(
    "header",
    [png(10_000, 10_000, 8, 2), png(60_000, 60_000, 8, 2), jpeg_claiming(20_000, 20_000)],
    ids=["png", "png past Pillow's limit", "jpeg"],
)
def test_a_huge_image_is_refused_from_its_header(media, tmp_path, header):
    (tmp_path / "huge.png").write_bytes(header)
    with pytest.raises(InputError, match=r"huge\.png: .*too large"):
        media.read(tmp_path)


def test_a_200_megapixel_photo_is_read(media, tmp_path):
    (tmp_path / "a.jpg").write_bytes(jpeg_claiming(16320, 12240))
    media.assert_shows(media.read(tmp_path), [np.full((16, 16, 3), 128)], 0)
