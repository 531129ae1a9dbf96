import csv

import numpy as np
import pytest
from helpers import shared, write_image, write_raster

from aqfnet_d2 import InputError
from aqfnet_d2.pictures.radiometry import read_temperatures

READABLE = ["H20N_iirp", "H30T_iirp", "M2EA_iirp", "M30T_iirp", "M30T_girp", "M3T_iirp", "M3TD_iirp", "M4T_iirp"]


def sample(name):
    return shared(f"data/radiometric/{name}.jpg")


@pytest.mark.parametrize("name", READABLE)
def test_dji_files_are_within_a_degree_of_djis_own_software(name):
    with shared("data/radiometric/reference.csv").open() as file:
        (row,) = (row for row in csv.DictReader(file) if row["file"] == f"{name}.jpg")
    celsius, height, width = read_temperatures(sample(name)), int(row["height"]), int(row["width"])
    ours = [celsius.min(), np.median(celsius), celsius.max(), celsius[height // 2, width // 2], celsius[100, 100]]
    assert celsius.shape == (height, width)
    assert ours == pytest.approx([float(value) for value in list(row.values())[-5:]], abs=1)


@pytest.mark.parametrize("name", ["H20T_dirp", "XTS_dirp", "M3TD_hirp", "M4T_hirp"])
def test_a_format_that_cannot_be_calibrated_gives_no_temperature_and_is_named(name):
    with pytest.raises(InputError, match=f"{name}.jpg: no temperatures: DJI's {name[-4:]} format"):
        read_temperatures(sample(name))


def test_every_pixel_is_within_half_a_degree_of_flirs_own_export():
    expected = np.loadtxt(shared("data/radiometric/FLIR_iguana_celsius.csv.xz"), delimiter=",")
    assert abs(read_temperatures(sample("FLIR_iguana"), emissivity=0.96) - expected).max() < 0.5


@pytest.mark.parametrize(("name", "stated"), [("DJI_XT2", 34), ("DJI_XTR", 26)])
def test_the_xt2_and_xtr_agree_with_the_spot_meter_in_their_own_metadata(name, stated):
    assert read_temperatures(sample(name))[254:258, 318:322].mean() == pytest.approx(stated + 0.5, abs=0.6)


@pytest.mark.parametrize("name", ["M3T_iirp", "M2EA_iirp", "M30T_girp", "DJI_XT2"])
def test_each_setting_moves_temperatures_as_physics_says(name):
    def spread(**settings):
        return np.ptp(read_temperatures(sample(name), **settings))

    assert spread(emissivity=0.8) > spread(emissivity=0.9)
    assert spread(distance=120) > spread(distance=25) > spread(distance=5)
    assert spread(distance=25, humidity=90) > spread(distance=25, humidity=20)
    cold_sky, warm_sky = (read_temperatures(sample(name), emissivity=0.9, reflected=sky) for sky in (-20, 20))
    assert (cold_sky > warm_sky).all()


def test_the_files_own_settings_change_nothing():
    own = {"emissivity": 0.95, "distance": 5, "humidity": 50, "reflected": 25}
    np.testing.assert_allclose(*(read_temperatures(sample("M3T_iirp"), **given) for given in (own, {})), atol=1e-3)


def test_a_float_tiff_is_celsius_with_nan_in_its_gaps(tmp_path):
    celsius = np.array([[[0, 21.5], [-9999, 99]]], np.float32)
    path = write_raster(tmp_path / "a.tif", celsius, nodata=99)
    np.testing.assert_array_equal(read_temperatures(path), [[0, 21.5], [np.nan, np.nan]])
    with pytest.raises(InputError, match="finished temperatures, so emissivity cannot change"):
        read_temperatures(path, emissivity=0.9)


def test_what_is_not_known_to_be_celsius_is_refused(tmp_path):
    files = [
        write_image(tmp_path / "plain.jpg"),
        write_raster(tmp_path / "counts.tif", np.full((1, 4, 4), 19000, np.uint16)),
        write_raster(tmp_path / "kelvin.tif", np.full((1, 4, 4), 293.15, np.float32)),
    ]
    for file in files:
        with pytest.raises(InputError, match=f"{file.name}: no temperatures"):
            read_temperatures(file)
    with pytest.raises(InputError, match="emissivity 95: must be from 0.01 to 1"):
        read_temperatures(files[0], emissivity=95)


def test_damaged_settings_give_no_temperature(tmp_path):
    content = sample("M3T_iirp").read_bytes()
    start = content.index(b"\xff\xd2\xd1\xffiirp") + 32
    (tmp_path / "a.jpg").write_bytes(content[:start] + bytes(20) + content[start + 20 :])
    with pytest.raises(InputError, match="radiometric data is damaged"):
        read_temperatures(tmp_path / "a.jpg")
