"""Surfaces as PLY, OBJ or STL, with positions as x, y, z."""

from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO

import numpy as np

from ...core.files import PathLike, replacing
from ...image.geometry import Geometry
from ...measure.meshes import Mesh, meshes
from ...measure.result import LabelFrame

MESH_FORMATS = {".ply": "Meshes as PLY", ".obj": "Meshes as OBJ", ".stl": "Meshes as STL"}

Surfaces = Iterable[tuple[int, Mesh]]


def write_meshes(path: PathLike, frame: LabelFrame, geometry: Geometry, ids: Iterable[int] | None) -> None:
    """In the space of the image's file. The unit goes in a comment, for want of a field."""
    suffix, unit = Path(path).suffix.lower(), frame.unit
    if suffix not in MESH_FORMATS:
        raise ValueError(f"Cannot write meshes to {Path(path).name}. Use one of: {', '.join(MESH_FORMATS)}.")
    regions, affine = frame.regions(), geometry.affine()[:3]
    surfaces = meshes(regions, ids)
    matrix = affine[:, ["XYZ".index(letter) for letter in frame.pixels.letters]] / regions.spacing
    turn = int(np.sign(np.linalg.det(matrix)))  # a mirror image would turn the faces inside out
    placed = ((id, Mesh(at @ matrix.T + affine[:, 3], faces[:, ::turn])) for id, (at, faces) in surfaces)
    plain = " ".join(unit.replace("µ", "u").encode("ascii", "replace").decode().split())
    with replacing(path) as partial, partial.open("wb") as file:
        {".ply": _ply, ".obj": _obj, ".stl": _stl}[suffix](file, placed, f"unit: {plain or 'unknown'}")


def _ply(file: BinaryIO, meshes: Surfaces, comment: str) -> None:
    """Each vertex has its region's label, as a double, which holds every id."""
    vertex = np.dtype([("at", "<f4", 3), ("label", "<f8")])
    face = np.dtype([("count", "u1"), ("of", "<i4", 3)])
    vertices, faces, count = [], [], 0
    for label, mesh in meshes:
        vertices.append(np.empty(len(mesh.vertices), vertex))
        vertices[-1]["at"], vertices[-1]["label"] = mesh.vertices, label
        faces.append(np.empty(len(mesh.faces), face))
        faces[-1]["count"], faces[-1]["of"] = 3, mesh.faces + count
        count += len(mesh.vertices)
    header = [
        "ply",
        "format binary_little_endian 1.0",
        f"comment {comment}",
        f"element vertex {count}",
        *(f"property float {axis}" for axis in "xyz"),
        "property double label",
        f"element face {sum(map(len, faces))}",
        "property list uchar int vertex_indices",
        "end_header\n",
    ]
    file.write("\n".join(header).encode())
    file.writelines(part.tobytes() for part in (*vertices, *faces))


def _obj(file: BinaryIO, meshes: Surfaces, comment: str) -> None:
    """Each region is an object named by its label."""
    file.write(f"# {comment}\n".encode())
    first = 1
    for label, (vertices, faces) in meshes:
        file.write(f"o region_{label}\n".encode())
        file.write(("v %.7g %.7g %.7g\n" * len(vertices) % tuple(vertices.ravel().tolist())).encode())
        file.write(("f %d %d %d\n" * len(faces) % tuple((faces + first).ravel().tolist())).encode())
        first += len(vertices)


def _stl(file: BinaryIO, meshes: Surfaces, comment: str) -> None:
    """The format has no place for labels."""
    triangle = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("spare", "<u2")])
    file.write(comment.encode()[:80].ljust(84))
    count = 0
    for _, (vertices, faces) in meshes:
        corners, triangles = vertices[faces], np.zeros(len(faces), triangle)
        normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
        triangles["normal"] = normals / np.linalg.norm(normals, axis=1, keepdims=True).clip(1e-300)
        triangles["corners"] = corners
        file.write(triangles.tobytes())
        count += len(faces)
    file.seek(80)
    file.write(count.to_bytes(4, "little"))
