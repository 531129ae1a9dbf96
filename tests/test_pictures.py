import contextlib
import struct
import zlib

import av
import cv2
import numpy as np
import pytest
from helpers import random_picture, shared, write_image, write_raster
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from aqfnet_d2 import InputError
from aqfnet_d2.pictures import frame as frames
from aqfnet_d2.pictures import open_frame, read_header, read_picture, to_picture
from aqfnet_d2.pictures.tone import LEVELS_PER_KELVIN
from aqfnet_d2.pictures.video import VideoWriter, video_frames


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
    picture = read_picture(tmp_path / name)
    assert picture.shape == (200, 300, 3) and len(np.unique(picture)) > 55
    assert np.array_equal(picture, to_picture(pixels))


def test_dead_pixels_and_gaps_do_not_flatten_a_frame():
    clean, spoilt = thermal(np.float32, 20, 40), thermal(np.float32, 20, 40)
    spoilt[90:110, :100], spoilt[90:110, 100:200], spoilt[100, 250] = np.nan, -9999, 6000
    assert abs(to_picture(spoilt)[:80].astype(int) - to_picture(clean)[:80]).max() <= 1
    flat = np.full((512, 640), 18000, np.uint16)
    flat[5:7, 5:7] += 10 * 64
    assert (
        to_picture(flat)[5, 5, 0] - to_picture(flat)[0, 0, 0] == 10 * LEVELS_PER_KELVIN
        and not to_picture(np.full((4, 4), np.nan)).any()
    )


def test_real_thermal_files():
    counts = open_frame(next(shared("data/thermal/uint16").iterdir()))
    assert counts.picture.std() == pytest.approx(counts.values.std() / 64 * LEVELS_PER_KELVIN, rel=0.01)
    path = next(shared("data/thermal/dji_m3t").iterdir())
    with Image.open(path) as image:
        assert image.format == "MPO"
        assert abs(read_picture(path)[:, :, ::-1].astype(int) - np.asarray(image.convert("RGB"))).max() <= 2


def test_grey_and_alpha_equal_the_three_channel_picture(tmp_path):
    colour = random_picture()
    grey = colour[:, :, 0]
    for array in (grey, grey[:, :, None]):
        assert np.array_equal(to_picture(array), np.dstack([grey] * 3))
    with_alpha = np.dstack([colour, np.full_like(grey, 200)])
    cv2.imwrite(str(tmp_path / "热斑.png"), with_alpha)
    assert np.array_equal(to_picture(with_alpha), colour) and np.array_equal(
        read_picture(tmp_path / "热斑.png"), colour
    )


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
    assert abs(read_picture(path)[:, :, ::-1] - expected).mean() < 8


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif"])
@pytest.mark.parametrize("kept", [0, 0.01, 0.6])
def test_a_cut_off_file_is_an_error_not_a_grey_picture(tmp_path, suffix, kept):
    path = write_image(tmp_path / f"a.{suffix}")
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(InputError, match=f"a.{suffix}"):
        read_picture(path)


@pytest.mark.parametrize("side", [21_000, 90_000])
def test_an_oversized_image_is_refused_from_its_header(tmp_path, side):
    content = write_image(tmp_path / "a.png").read_bytes()
    header = b"IHDR" + struct.pack(">II", side, side) + content[24:29]
    (tmp_path / "a.png").write_bytes(content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:])
    with pytest.raises(InputError, match="limit of (400 mega|4 giga)pixels"):
        read_picture(tmp_path / "a.png")


@pytest.mark.parametrize("shape", [(3, 64, 64), (64,), (0, 5, 3), (2, 8, 8, 3)])
def test_an_array_that_is_no_image_is_refused(shape):
    with pytest.raises(InputError, match="an image must be"):
        to_picture(np.zeros(shape, np.uint8))


@given(
    st.floats(-15, 50),
    st.floats(0, 18),
    st.floats(0.05, 0.9),
    st.sampled_from([(1, 0), (1, 273.15), (10, 273.15), (25, 273.15), (64, 273.15), (100, 273.15)]),
)
def test_a_degree_looks_the_same_in_any_scene_and_unit(ground, roof_warmer, roof_share, unit):
    celsius = np.full((100, 100), ground + 0.013)
    celsius[: int(100 * roof_share)] += roof_warmer
    celsius[96, 50] += 4
    celsius[98, 10:13] = 200
    values = (celsius + unit[1]) * unit[0]
    picture = to_picture(values.astype(np.float32) if unit[0] == 1 else values.round().astype(np.uint16)).astype(int)
    assert abs(picture[96, 50, 0] - picture[96, 40, 0] - 4 * LEVELS_PER_KELVIN) <= 1


def test_sensor_noise_stays_flat():
    noise = np.random.default_rng(0).normal(25, 0.05, (200, 300)).astype(np.float32)
    assert np.ptp(to_picture(noise)) <= 4


def test_8_bit_pictures_in_other_types_keep_their_levels():
    picture = random_picture()
    for array in (picture.astype(np.float32), picture.astype(np.int64), picture / 255):
        assert np.array_equal(to_picture(array), picture)


def counts():
    return 7000 + 3 * random_picture(96, 128)[None, :, :, 0].astype(np.uint16)


@pytest.mark.parametrize(
    ("dtype", "gap", "declared"),
    [("uint16", 65535, False), ("uint16", 0, False), ("uint16", 9999, True), ("float32", -9999, False)]
    + [("float32", 7777, True), ("float32", np.nan, False), ("float32", 3.4e38, False), ("int16", 32767, False)],
)
def test_gaps_and_stuck_pixels_leave_the_rest_as_it_is_and_look_like_no_object(tmp_path, dtype, gap, declared):
    spoilt = counts().astype(dtype)
    spoilt[:, :3], spoilt[:, 50, 60:70] = gap, gap
    frame = open_frame(write_raster(tmp_path / "a.tif", spoilt, nodata=gap if declared else None))
    difference = frame.picture.astype(int) - read_picture(write_raster(tmp_path / "clean.tif", counts()))
    assert abs(difference[3:50]).max() <= 1 and abs(difference[50]).max() < 15
    assert (frame.valid is not None) == declared and frame.values.dtype == dtype


@pytest.mark.parametrize("interleave", ["band", "pixel"])
@pytest.mark.parametrize("order", [["red", "green", "blue"], ["blue", "green", "red"]])
def test_colour_bands_are_read_by_their_meaning_however_they_are_stored(tmp_path, interleave, order):
    picture = random_picture().astype(np.uint16) * 200
    bands = np.stack([picture[:, :, ["blue", "green", "red"].index(name)] for name in order])
    frame = open_frame(write_raster(tmp_path / "a.tif", bands, order, interleave=interleave))
    assert np.array_equal(frame.picture, to_picture(picture)) and not frame.note


def test_alpha_marks_gaps_and_a_choice_of_bands_is_named(tmp_path):
    alpha = np.ones((1, 96, 128), np.float32)
    alpha[:, :10] = 0
    frame = open_frame(write_raster(tmp_path / "a.tif", np.concatenate([counts(), alpha]), ["gray", "alpha"]))
    assert frame.valid.sum() == 86 * 128 and not frame.note
    frame = open_frame(write_raster(tmp_path / "b.tif", counts().repeat(5, 0)))
    assert frame.note == "of its 5 bands, it is read with bands 1, 2 and 3 as red, green and blue"


def test_a_palette_tiff_gives_its_colours(tmp_path):
    image = Image.fromarray(random_picture()).quantize(50)
    image.save(tmp_path / "a.tif")
    assert np.array_equal(read_picture(tmp_path / "a.tif")[:, :, ::-1], image.convert("RGB"))


@pytest.mark.parametrize(("suffix", "orientation"), [("png", 1), ("tif", 3), *(("jpg", o) for o in range(1, 9))])
def test_windows_of_a_large_file_are_parts_of_the_whole(tmp_path, monkeypatch, suffix, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    path = write_image(tmp_path / f"a.{suffix}", exif=exif, subsampling=0)
    whole = open_frame(path)
    monkeypatch.setattr(frames, "WINDOWED_PIXELS", 100)
    windowed = open_frame(path)
    assert not hasattr(windowed, "picture") and windowed.size == whole.size
    assert abs(windowed.cut((5, 10, 45, 70)).astype(int) - whole.cut((5, 10, 45, 70))).max() <= 2
    assert abs(windowed.overview(50).astype(int) - whole.overview(50)).mean() < 6


def test_a_git_lfs_pointer_is_called_one(tmp_path):
    (tmp_path / "a.jpg").write_text("version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n")
    with pytest.raises(InputError, match="a.jpg: a Git LFS pointer"):
        read_picture(tmp_path / "a.jpg")


def write_video(path, times, size=(63, 95)):
    writer = VideoWriter(path, size, path)
    for index, seconds in enumerate(times):
        writer.write(random_picture(*size, index), seconds)
    writer.close()
    return path


def test_video_is_h264_and_keeps_uneven_times(tmp_path):
    times = [0, 0.1, 0.2, 0.9, 1.0, 2.5]
    path = write_video(tmp_path / "a.mp4", times)
    with av.open(path) as container:
        codec = container.streams.video[0].codec_context
        assert (codec.name, codec.pix_fmt) == ("h264", "yuv420p")
    assert [frame.seconds for frame in video_frames(path)] == pytest.approx(times)


def test_a_variable_frame_rate_is_no_damage_but_a_cut_off_video_is(tmp_path):
    with av.open(tmp_path / "a.mkv", "w") as container:
        stream = container.add_stream("mjpeg", 25, width=96, height=64, pix_fmt="yuvj420p")
        for index in range(30):
            frame = av.VideoFrame.from_ndarray(random_picture(64, 96, index), "bgr24")
            frame.pts = 4 * index
            container.mux(stream.encode(frame))
    assert len(list(video_frames(tmp_path / "a.mkv"))) == 30
    content = (tmp_path / "a.mkv").read_bytes()
    (tmp_path / "a.mkv").write_bytes(content[: len(content) // 2])
    with pytest.raises(InputError, match=r"a.mkv: damaged after frame 1\d"):
        list(video_frames(tmp_path / "a.mkv"))


def test_a_playlist_under_a_videos_name_reads_no_other_file(tmp_path):
    write_video(tmp_path / "other.mp4", [0, 0.1])
    (tmp_path / "a.mp4").write_text("ffconcat version 1.0\nfile other.mp4\n")
    with contextlib.chdir(tmp_path), pytest.raises(InputError, match="not a readable video"):
        list(video_frames(tmp_path / "a.mp4"))
