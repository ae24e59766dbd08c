"""Small movies of discs, with the lineage that they were drawn from."""

import numpy as np

import napari_ucm as ucm


def discs(frames, shape=(64, 96)):
    """Each frame is a mapping from id to (*centre, radius)."""
    movie, grid = np.zeros((len(frames), *shape), np.uint16), np.moveaxis(np.indices(shape), 0, -1)
    for out, frame in zip(movie, frames, strict=True):
        for label, (*centre, radius) in frame.items():
            out[((grid - centre) ** 2).sum(axis=-1) <= radius**2] = label
    return movie


def wandering(seed, frames=8, step=1.0, drift=0.0, side=5, ndim=2):
    """Cells of several sizes about the points of a grid. Cell i has the id i."""
    random = np.random.default_rng(seed)
    places = np.indices((side,) * ndim).reshape(ndim, -1).T * 22.0 + 30
    places += random.uniform(-4, 4, places.shape)
    radii, drawn = random.uniform(3, 6, len(places)), []
    for _ in range(frames):
        moved = places + random.normal(0, step, places.shape) + random.uniform(-drift, drift, ndim)
        drawn.append({i + 1: (*place, radii[i]) for i, place in enumerate(moved)})
    return discs(drawn, (22 * side + 40,) * ndim)


def shuffled(movie, seed=0):
    random = np.random.default_rng(seed)
    return np.stack([np.append(0, random.permutation(movie.max()) + 1)[frame] for frame in movie])


def dividing():
    """Cell 1 becomes 3 and 4 in frame 3, beside cell 2."""
    early = [{1: (30, 30 + t, 8), 2: (30, 70 - t, 6)} for t in range(3)]
    late = [{3: (26 - t, 33, 5.6), 4: (34 + t, 33, 5.6), 2: (30, 70 - t, 6)} for t in range(3, 6)]
    return discs(early + late)


def segmented(seen, image):
    """A series whose detector finds just the labels `seen`, though `image` may show more."""

    def detector(frame):
        labels = seen[next(t for t, each in enumerate(image) if np.array_equal(each, np.squeeze(frame)))]
        rim = np.zeros(labels.shape, np.float32)
        rim[1:][labels[1:] != labels[:-1]] = rim[:, 1:][labels[:, 1:] != labels[:, :-1]] = 1
        return ucm.Contours(rim, leaves=labels.astype(np.int32), mask=labels > 0)

    return ucm.segment(image, detector, axes="T" + "ZYX"[1 - seen.ndim :])


def photographed(movie):
    return ((movie > 0) * 100 + np.random.default_rng(0).normal(20, 5, movie.shape)).astype(np.float32)
