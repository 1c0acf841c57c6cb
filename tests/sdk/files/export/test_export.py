"""Each export, read back by code that shares nothing with its writer."""

import io
import struct
import tracemalloc
from dataclasses import replace

import laszip
import numpy as np
import png
import pytest
import trimesh
from mcap.reader import make_reader
from mcap_ros2.decoder import DecoderFactory
from rosbags.rosbag2 import Reader
from rosbags.typesys import Stores, get_typestore

import spadsketch as ss
from spadsketch.geometry import RangeScale

START_NS = 1_700_000_000_123_456_789


def surfaces(range_m=1.0, shape=(3, 4), number=0):
    """Two layers of points 1 mm apart along their rays. The first pixel is empty and the second has one surface."""
    depth = np.arange(np.prod(shape) * 2, dtype=np.float32).reshape(*shape, 2)
    depth[0, 0] = depth[0, 1, 1] = np.nan
    scale, time_ns = RangeScale(0.001, range_m), START_NS + number * 10**8
    return ss.Surfaces(depth, depth / 8, depth * 10, scale=scale, fov_deg=(45,), sequence=number, time_ns=time_ns)


def expected_points(range_m=1.0):
    across = np.tan(np.pi / 8) / 2
    rays = [((col - 1.5) * across, (row - 1) * across, 1) for row in range(3) for col in range(4) for _ in range(2)]
    points = rays / np.linalg.norm(rays, axis=1, keepdims=True) * (range_m + np.arange(24) / 1000)[:, None]
    return np.delete(points, [0, 1, 3], 0)


def read_ply(path):
    return np.asarray(trimesh.load(path, process=False).vertices)


def las_records(path):
    """By the offsets of the LAS 1.4 specification, and with LASzip where it is compressed."""
    data = path.read_bytes()
    (start,), (size,), (count,) = (
        struct.unpack_from(*at) for at in (("<I", data, 96), ("<H", data, 105), ("<Q", data, 247))
    )
    records = bytearray(data[start : start + count * size])
    if data[104] & 0x80:
        records = bytearray(count * size)
        laszip.LasUnZipper(io.BytesIO(data)).decompress_into(records)
    layout = {"xyz": ("3<i4", 0), "intensity": ("<u2", 12), "returns": ("u1", 14), "gps_time": ("<f8", 22)}
    return np.frombuffer(records, np.dtype(layout | {"rest": (f"V{size - 30}", 30)})), data


def read_las(path):
    records, data = las_records(path)
    scale, offset = np.frombuffer(data, "<f8", 6, 131).reshape(2, 3)
    return records["xyz"] * scale + offset


def ros_clouds(path):
    """With the reader's own definition of the message, as a ROS 2 node has."""
    store = get_typestore(Stores.ROS2_JAZZY)
    with Reader(path) as reader:
        return [store.deserialize_cdr(data, connection.msgtype) for connection, _, data in reader.messages()]


def ros_table(cloud):
    layout = {field.name: ({6: "<u4", 7: "<f4"}[field.datatype], field.offset) for field in cloud.fields}
    assert cloud.point_step * cloud.width * cloud.height == cloud.row_step == len(cloud.data)
    return np.frombuffer(bytes(cloud.data), np.dtype(layout))


def read_ros(path):
    return np.concatenate(
        [ros_table(cloud)[["x", "y", "z"]].tolist() or np.empty((0, 3)) for cloud in ros_clouds(path)]
    )


def read_npz(path):
    points = np.load(path)["points"].reshape(-1, 3)
    return points[np.isfinite(points[:, 0])]


def read_png(path):
    _, _, rows, info = png.Reader(bytes=path.read_bytes()).read()
    return np.array(list(rows)).reshape(info["size"][1], info["size"][0], -1), info


READERS = {".ply": read_ply, ".las": read_las, ".laz": read_las, ".mcap": read_ros, ".npz": read_npz}


@pytest.mark.parametrize("suffix", READERS)
def test_points_1_mm_apart_come_back_within_50_microns_and_nan_is_no_point(suffix, tmp_path):
    nothing = replace(surfaces(), depth=np.full((3, 4, 2), np.nan, np.float32))
    ss.export([nothing, surfaces(1), surfaces(300, number=1)], tmp_path / f"cloud{suffix}")
    wanted = np.concatenate([expected_points(1), expected_points(300)])
    assert np.linalg.norm(READERS[suffix](tmp_path / f"cloud{suffix}") - wanted, axis=1).max() < 5e-5


@pytest.mark.parametrize("suffix", [".ply", ".laz", ".npz"])
def test_that_holds_at_200_km_too(suffix, tmp_path):
    ss.export(surfaces(200e3), tmp_path / f"cloud{suffix}")
    assert abs(READERS[suffix](tmp_path / f"cloud{suffix}") - expected_points(200e3)).max() < 5e-5


def test_las_numbers_the_returns_and_keeps_gps_time(tmp_path):
    ss.export(surfaces(), tmp_path / "cloud.laz")
    records, _ = las_records(tmp_path / "cloud.laz")
    assert [hex(byte) for byte in records["returns"][:3]] == ["0x11", "0x21", "0x22"]
    assert records["intensity"][:3].tolist() == [20, 40, 50]
    assert records["gps_time"][0] == pytest.approx(1_384_035_218.123457 - 1e9, abs=1e-5)


def test_ros_messages_carry_their_time_frame_and_a_definition_that_decodes_them(tmp_path):
    ss.export([surfaces(), surfaces(number=1)], tmp_path / "cloud.mcap")
    reader = make_reader(io.BytesIO((tmp_path / "cloud.mcap").read_bytes()), decoder_factories=[DecoderFactory()])
    own = [message.decoded_message for message in reader.iter_decoded_messages()]
    for _, cloud in (ros_clouds(tmp_path / "cloud.mcap"), own):
        assert (cloud.header.stamp.sec, cloud.header.stamp.nanosec) == (1_700_000_000, 223_456_789)
        assert (cloud.header.frame_id, cloud.is_dense, cloud.is_bigendian) == ("spadsketch_optical_frame", True, False)
        assert ros_table(cloud)[["intensity", "row", "col", "surface", "frame"]][2].tolist() == (50, 0, 2, 1, 1)


def test_arrays_are_frames_rows_cols_surfaces(tmp_path):
    ss.export((surfaces(number=number) for number in range(5)), tmp_path / "all.npz")
    arrays = np.load(tmp_path / "all.npz")
    np.testing.assert_array_equal(arrays["depth"], [surfaces().depth] * 5, strict=True)
    assert arrays["range_m"][4, 2, 3, 1] == pytest.approx(1.023)
    assert (arrays["sequence"].tolist(), arrays["time_ns"][0]) == ([0, 1, 2, 3, 4], START_NS)


def test_arrays_outlast_a_change_of_size_or_unit(tmp_path):
    small = ss.Surfaces(*np.full((3, 2, 2, 1), 7, np.float32))
    ss.export([small, surfaces(), small, surfaces(), small], tmp_path / "all.npz")
    arrays = np.load(tmp_path / "all.npz")
    assert np.isfinite(arrays["depth"]).sum((1, 2, 3)).tolist() == [4, 21, 4, 21, 4]
    assert np.isfinite(arrays["range_m"]).sum((1, 2, 3)).tolist() == [0, 21, 0, 21, 0]
    assert (arrays["depth"][2, :2, :2, 0] == 7).all()


def test_the_depth_image_holds_millimetres_along_z_and_0_for_none(tmp_path):
    ss.export(surfaces(40), tmp_path / "depth.16.png")
    levels, info = read_png(tmp_path / "depth.16.png")
    assert (info["bitdepth"], info["greyscale"]) == (16, True)
    nearest = expected_points(40)[[0, *range(1, 21, 2)], 2]
    assert levels.ravel().tolist() == [0, *np.rint(1000 * nearest)]


def test_a_depth_image_never_wraps_around(tmp_path):
    with pytest.raises(ss.InputError, match=r"--step 0\.01m"):
        ss.export(surfaces(100), tmp_path / "depth.16.png")
    assert not list(tmp_path.iterdir())
    ss.export(surfaces(100), tmp_path / "depth.16.png", step="1cm")
    assert read_png(tmp_path / "depth.16.png")[0][1, 1, 0] == round(100 * expected_points(100)[7, 2])


def test_the_figure_shows_near_as_red_far_as_blue_and_nan_as_empty(tmp_path):
    depth = np.array([[[10], [np.nan]], [[90], [90]]], np.float32)
    ss.export(ss.Surfaces(depth, depth, depth), tmp_path / "depth.png", title=r"$\costs$ 5")
    colours = read_png(tmp_path / "depth.png")[0][..., :3].astype(int)
    height, width, _ = colours.shape
    near, empty, far = (colours[round(y * height), round(x * width)] for y, x in ((0.35, 0.1), (0.35, 0.3), (0.8, 0.1)))
    assert (near.argmax(), far.argmax()) == (0, 2)
    assert np.ptp(empty) < 10 < 255 - empty.max()


@pytest.mark.parametrize("shape", [(1, 1, 1), (1, 500, 1), (500, 1, 2), (3, 3, 4)])
@pytest.mark.parametrize("value", [np.nan, 5])
def test_any_image_makes_a_figure_with_a_row_for_each_surface(shape, value, tmp_path):
    ss.export(ss.Surfaces(*np.full((3, *shape), value, np.float32)), tmp_path / "depth.png")
    width, height = struct.unpack_from(">2I", (tmp_path / "depth.png").read_bytes(), 16)
    assert 600 < width < 1400
    assert 150 < height / shape[2] < 600


def test_a_name_with_frame_in_it_gives_a_file_for_each(tmp_path):
    ss.export([surfaces(1), surfaces(2)], tmp_path / "cloud-{frame}.ply")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["cloud-000000.ply", "cloud-000001.ply"]
    assert np.allclose(read_ply(tmp_path / "cloud-000001.ply"), expected_points(2))


def test_a_cloud_says_what_it_assumes(tmp_path):
    said = []
    ss.export(replace(surfaces(), scale=None, fov_deg=None), tmp_path / "cloud.ply", notify=said.append)
    assert ["in bins" in said[0], "45 degrees" in said[1]] == [True, True]
    assert (
        b"unit bins; x right, y down, z forward; field of view 45 degrees (assumed)"
        in (tmp_path / "cloud.ply").read_bytes()
    )


@pytest.mark.parametrize("suffix", READERS)
def test_memory_does_not_grow_with_the_frames(suffix, tmp_path):
    def peak(count):
        tracemalloc.start()
        ss.export((surfaces(shape=(64, 64)) for _ in range(count)), tmp_path / f"long{suffix}", overwrite=True)
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    peak(1)
    assert peak(60) < 1.3 * peak(12)


@pytest.mark.parametrize("suffix", [*READERS, ".png", ".16.png"])
def test_a_file_is_replaced_only_when_asked_and_only_by_a_whole_one(suffix, tmp_path):
    def failing():
        yield surfaces()
        raise ss.BoardError("Unplugged.")

    path = tmp_path / f"mine{suffix}"
    path.write_text("mine")
    with pytest.raises(ss.FileError, match="exists"):
        ss.export(surfaces(), path)
    with pytest.raises(ss.BoardError):
        ss.export(failing(), path, overwrite=True)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]


@pytest.mark.parametrize(
    ("frames", "name", "options", "message"),
    [
        ([], "a.npz", {}, "no frames"),
        (np.zeros((2, 2)), "a.npz", {}, "takes Surfaces"),
        (surfaces(), "a.jpg", {}, r"end it in \.npz"),
        (surfaces(), "missing/a.npz", {}, "does not exist"),
        (surfaces(), "a.ply", {"step": "1mm"}, "has no step"),
        (surfaces(), "a.16.png", {"step": "0mm"}, "positive length"),
        ([surfaces(), replace(surfaces(), scale=None)], "a.ply", {}, "Frame 1 is in bins"),
        ([surfaces(), surfaces(200e3)], "a.laz", {}, r"as \.ply"),
    ],
)
def test_what_cannot_be_exported_is_refused(frames, name, options, message, tmp_path):
    with pytest.raises(ss.SpadsketchError, match=message):
        ss.export(frames, tmp_path / name, **options)
    assert not list(tmp_path.iterdir())
