import nibabel
import numpy as np
import pytest
from vispy.io import read_mesh

from napari_ucm import export, export_meshes, region_table

SPACING = (0.5, 0.25, 0.25)


def ball(radius=3.0, centre=(4, 5, 6)):
    places = np.indices((17, 40, 48)).T * SPACING - centre
    return (np.linalg.norm(places, axis=-1) < radius).T * 7


def read_ply(path):
    header, body = path.read_bytes().split(b"end_header\n")
    count = int(header.split(b"element vertex ")[1].split()[0])
    vertices = np.frombuffer(body, "3<f4,<f8", count)
    return vertices["f0"], np.frombuffer(body, "u1,3<i4", offset=vertices.nbytes)["f1"], vertices["f1"]


def read_stl(path):
    data = path.read_bytes()
    corners = np.frombuffer(data, "3<f4,(3,3)<f4,<u2", int.from_bytes(data[80:84], "little"), 84)["f1"]
    return corners.reshape(-1, 3), np.arange(3 * len(corners)).reshape(-1, 3)


def enclosed(vertices, faces):
    """Negative if the faces point inwards."""
    return np.linalg.det(vertices[faces].astype(float)).sum() / 6


@pytest.mark.parametrize("suffix", [".ply", ".obj", ".stl"])
@pytest.mark.parametrize("axes", ["ZYX", "XYZ"])
def test_a_ball_keeps_its_place_and_volume(tmp_path, suffix, axes):
    step, path = 1 if axes == "ZYX" else -1, tmp_path / f"a{suffix}"
    export_meshes(path, ball() if step == 1 else ball().T, axes=axes, spacing=SPACING[::step], unit="um")
    read = {".ply": read_ply, ".stl": read_stl, ".obj": lambda path: read_mesh(str(path))}[suffix]
    vertices, faces = read(path)[:2]
    assert enclosed(vertices, faces) == pytest.approx(4 / 3 * np.pi * 27, rel=0.05)
    np.testing.assert_allclose((vertices.min(0) + vertices.max(0)) / 2, (6, 5, 4), atol=0.01)


def test_meshes_lie_in_the_space_of_their_file(tmp_path):
    affine = np.array([[0, -0.25, 0, 30], [-0.25, 0, 0, 8], [0, 0, 0.5, -4], [0, 0, 0, 1]])
    nibabel.Nifti1Image(ball().T.astype(np.uint8), affine).to_filename(tmp_path / "a.nii")
    export(tmp_path / "a.zarr", ball(), spacing=SPACING, unit="mm", origin={"Z": 10, "Y": 20, "X": -30})
    for name, centre in (("a.nii", (30 - 5, 8 - 6, 4 - 4)), ("a.zarr", (6 - 30, 5 + 20, 4 + 10))):
        export_meshes(tmp_path / "a.ply", tmp_path / name)
        vertices, faces, _ = read_ply(tmp_path / "a.ply")
        np.testing.assert_allclose((vertices.min(0) + vertices.max(0)) / 2, centre, atol=0.01)
        assert enclosed(vertices, faces) == pytest.approx(4 / 3 * np.pi * 27, rel=0.05)


def test_every_chosen_region_is_closed_and_has_its_label(tmp_path):
    labels = np.random.default_rng(0).choice([0, 1, 2, 2**40], (4, 5, 6))
    export_meshes(tmp_path / "a.ply", labels, ids=[2, 2**40])
    _, faces, owners = read_ply(tmp_path / "a.ply")
    assert set(owners) == {2, 2**40}
    edges = np.concatenate([faces[:, [0, 1]], faces[:, [1, 2]], faces[:, [2, 0]]])
    assert sorted(edges.tolist()) == sorted(edges[:, ::-1].tolist())


def test_the_surface_of_a_ball():
    row = region_table(ball(), spacing=SPACING, properties=["surface_area", "sphericity"]).iloc[0]
    assert row["surface_area"] == pytest.approx(4 * np.pi * 9, rel=0.04)
    assert row["sphericity"] == pytest.approx(1, abs=0.04)


@pytest.mark.parametrize(
    ("mask", "spacing", "truth", "within"),
    [
        (np.ones((1, 1, 1)), (1, 1, 1), 0.806, 0.05),
        (np.ones((3, 3, 3)), (1, 1, 1), 0.9, 0.1),  # the voxels of a cube (0.806), and also of a ball (1)
        (np.ones((1, 1, 30)), (1, 1, 1), 0.383, 0.05),
        (np.ones((1, 20, 20)), (1, 1, 1), 0.298, 0.05),
        (
            np.linalg.norm((np.indices((3, 9, 9)).T - (1, 4, 4)) * (4, 1, 1), axis=-1).T <= 4,
            (4, 1, 1),
            1,
            0.1,
        ),
    ],
)
def test_small_and_thin_regions_have_nearly_their_true_sphericity(mask, spacing, truth, within):
    (found,) = region_table(mask.astype(int), spacing=spacing, properties=["sphericity"])["sphericity"]
    assert abs(found - truth) < within
    assert found <= 1


@pytest.mark.parametrize(
    ("name", "labels", "options", "message"),
    [
        ("a.ply", [[1]], {}, "need a volume"),
        ("a.ply", [[[1]]], {"ids": [2]}, "no region 2"),
        ("a.ply", [[[[1]]]], {"axes": "TZYX"}, "one frame"),
        ("a.vtk", [[[1]]], {}, r"\.ply"),
    ],
)
def test_refusals_leave_no_file(tmp_path, name, labels, options, message):
    with pytest.raises(ValueError, match=message):
        export_meshes(tmp_path / name, labels, **options)
    assert not list(tmp_path.iterdir())
