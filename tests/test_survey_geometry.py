"""Properties of the survey's cameras, terrain and merging."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from aqfnet_d2.surveying.alignment import piece_shifts
from aqfnet_d2.surveying.merging import merge_sightings
from aqfnet_d2.surveying.terrain import Terrain
from aqfnet_d2.surveying.views import Camera, attitude, ray_information

ANGLES = st.floats(-180, 180)
ABOVE = np.array([0.0, 0.0, 50.0])


def on_flat_ground(camera, pixels):
    return Terrain.flat(0).meet(*camera.rays(np.array(pixels, float)))[:, :2]


def seen_from_above(places, frames, error=0.3):
    points, errors = np.column_stack([places, np.zeros(len(places))]), np.full(len(places), error)
    information = ray_information(np.tile([0, 0, -1.0], (len(places), 1)), errors, errors)
    return merge_sightings(points, information, frames, np.zeros(len(places), int))


@given(ANGLES, st.floats(-500, 500), st.floats(-400, 400))
def test_looking_straight_down_is_a_rotation_and_a_scale(yaw, right, up):
    camera = Camera(ABOVE, attitude(yaw, -90, 0), 1000, (800, 1000))
    east, north = on_flat_ground(camera, [[500 + right, 400 - up]])[0]
    assert complex(east, north) == pytest.approx(complex(right, up) / 20 * np.exp(-1j * np.radians(yaw)), abs=1e-6)


@given(ANGLES, st.floats(-90, -55), st.floats(-10, 10), st.floats(-0.3, 0.1), st.floats(0, 640), st.floats(0, 512))
def test_a_pixel_cast_onto_a_slope_projects_back_to_itself(yaw, pitch, roll, distortion, x, y):
    camera = Camera(ABOVE, attitude(yaw, pitch, roll), 760, (512, 640), distortion)
    slope = Terrain(np.full(2, -200.0), 400, np.array([[-10.0, -10], [10, 10]]))
    point = slope.meet(*camera.rays(np.array([[x, y]])))
    assert camera.project(point)[0] == pytest.approx([x, y], abs=0.05)
    assert point[0, 2] == pytest.approx(0.05 * point[0, 0], abs=0.01)


def test_the_horizon_is_not_placed_and_a_rolled_gimbal_turns_the_picture():
    places = on_flat_ground(Camera(ABOVE, attitude(0, 0, 0), 400, (800, 1000)), [[500, 100], [500, 410], [500, 800]])
    assert np.isnan(places[:2]).all() and places[2] == pytest.approx([0, 50])
    rolled = Camera(ABOVE, attitude(0, -90, 180), 400, (800, 1000))
    assert on_flat_ground(rolled, [[500, 0]])[0] == pytest.approx([0, -50])


@given(st.lists(st.tuples(st.floats(0, 6), st.floats(0, 6), st.integers(0, 4)), max_size=40))
def test_two_sightings_in_one_frame_are_never_merged(sightings):
    rows = np.reshape(sightings, (-1, 3))
    frames = rows[:, 2].astype(int)
    groups = seen_from_above(rows[:, :2], frames)
    assert len(set(zip(groups.of_sighting, frames, strict=True))) == len(frames) and np.isfinite(groups.points).all()


def test_an_object_that_a_hovering_drone_sees_1000_times_is_one_finding():
    places = np.random.default_rng(0).normal(0, 0.15, (1000, 2))
    assert len(seen_from_above(places, np.arange(1000)).points) == 1


@given(st.floats(2, 8), ANGLES)
def test_a_treetop_is_one_object_though_its_rays_meet_the_ground_apart(height, bearing):
    top, step = np.array([0, 0, height]), 15 * np.array([np.cos(bearing), np.sin(bearing), 0])
    origins = np.array([ABOVE + step, ABOVE - step])
    directions = (top - origins) / np.linalg.norm(top - origins, axis=1, keepdims=True)
    on_ground = Terrain.flat(0).meet(origins, directions)
    information = ray_information(directions, np.full(2, 0.1), np.full(2, 4.0))
    (point,) = merge_sightings(on_ground, information, np.arange(2), np.zeros(2, int)).points
    assert np.linalg.norm(on_ground[0] - on_ground[1]) > 1 and point == pytest.approx(top, abs=0.2)


@pytest.mark.parametrize("seed", range(5))
def test_frames_that_gps_has_scattered_are_shifted_to_agree(seed):
    rng = np.random.default_rng(seed)
    objects, frames = rng.uniform(0, 25, (12, 2)), np.arange(6).repeat(12)
    points = np.tile(objects, (6, 1)) + rng.normal(0, 1, (6, 2))[frames]
    shifted = points + piece_shifts(points, frames, np.zeros(72, int), np.ones(6))[frames]
    assert np.ptp(shifted.reshape(6, 12, 2), axis=0).max() < 0.2
