import struct
import zlib

import cv2
import numpy as np
import pytest
from helpers import random_picture, shared, write_image
from PIL import Image, ImageOps

from aqfnet_d2 import InputError
from aqfnet_d2.images import read_header, read_image, to_picture


def thermal(dtype, low, high):
    values = np.linspace(low, high, 200 * 300).reshape(200, 300)
    return values.astype(dtype)


@pytest.mark.parametrize(
    ("name", "pixels"),
    [
        ("a.png", thermal(np.uint16, 18000, 18600)),
        ("a.tif", thermal(np.uint16, 18000, 18600)),
        ("a.tif", thermal(np.float32, -5.5, 41.25)),
        ("a.png", np.dstack([thermal(np.uint16, 18000, 18600)] * 3)),
    ],
)
def test_thermal_contrast_survives_alike_in_files_and_arrays(tmp_path, name, pixels):
    cv2.imwrite(str(tmp_path / name), pixels)
    picture = read_image(tmp_path / name)
    assert picture.shape == (200, 300, 3) and len(np.unique(picture)) == 256
    assert np.array_equal(picture, to_picture(pixels))


def test_dead_pixels_and_gaps_do_not_flatten_a_frame():
    clean, spoilt = thermal(np.float32, 20, 40), thermal(np.float32, 20, 40)
    spoilt[90:110, :100], spoilt[90:110, 100:200], spoilt[100, 250] = np.nan, -9999, 6000
    assert abs(to_picture(spoilt)[:80].astype(int) - to_picture(clean)[:80]).max() <= 1
    flat = np.full((512, 640), 18000, np.uint16)
    flat[5:7, 5:7] = 18100
    assert to_picture(flat)[5, 5, 0] == 255 and not to_picture(np.full((4, 4), np.nan)).any()


def test_real_thermal_files():
    assert read_image(next(shared("data/thermal/uint16").iterdir())).std() > 20
    path = next(shared("data/thermal/dji_m3t").iterdir())
    with Image.open(path) as image:
        assert image.format == "MPO"
        assert abs(read_image(path)[:, :, ::-1].astype(int) - np.asarray(image.convert("RGB"))).max() <= 2


def test_grey_and_alpha_equal_the_three_channel_picture(tmp_path):
    colour = random_picture()
    grey = colour[:, :, 0]
    for array in (grey, grey[:, :, None]):
        assert np.array_equal(to_picture(array), np.dstack([grey] * 3))
    with_alpha = np.dstack([colour, np.full_like(grey, 200)])
    cv2.imwrite(str(tmp_path / "热斑.png"), with_alpha)
    assert np.array_equal(to_picture(with_alpha), colour) and np.array_equal(read_image(tmp_path / "热斑.png"), colour)


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_is_turned_upright(tmp_path, suffix, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    path = write_image(tmp_path / f"a.{suffix}", exif=exif, lossless=True, quality=100)
    stored = Image.fromarray(random_picture(80, 100))
    stored.getexif()[274] = orientation
    expected = np.asarray(ImageOps.exif_transpose(stored)).astype(int)
    assert read_header(path)[:2] == expected.shape[1::-1]
    assert abs(read_image(path)[:, :, ::-1] - expected).mean() < 8


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif"])
@pytest.mark.parametrize("kept", [0, 0.01, 0.6])
def test_a_cut_off_file_is_an_error_not_a_grey_picture(tmp_path, suffix, kept):
    path = write_image(tmp_path / f"a.{suffix}")
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(InputError, match=f"a.{suffix}"):
        read_image(path)


@pytest.mark.parametrize("side", [21_000, 90_000])
def test_an_oversized_image_is_refused_from_its_header(tmp_path, side):
    content = write_image(tmp_path / "a.png").read_bytes()
    header = b"IHDR" + struct.pack(">II", side, side) + content[24:29]
    (tmp_path / "a.png").write_bytes(content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:])
    with pytest.raises(InputError, match="limit of 400 megapixels"):
        read_image(tmp_path / "a.png")


@pytest.mark.parametrize("shape", [(3, 64, 64), (64,), (0, 5, 3), (2, 8, 8, 3)])
def test_an_array_that_is_no_image_is_refused(shape):
    with pytest.raises(InputError, match="an image must be"):
        to_picture(np.zeros(shape, np.uint8))
