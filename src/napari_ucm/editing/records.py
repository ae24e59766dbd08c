"""What is known about each object besides its pixels.

The marks give each pixel a key into a table of records. The table only grows, and a record never
changes: to reclassify an object is to give its pixels another key. So undoing pixels undoes all.
"""

from enum import IntEnum

import numpy as np

from ..core.arrays import Array, frozen


class Origin(IntEnum):
    CORRECTED = 1  # a region of the cut that was split, merged or mended
    ASSIGNED = 2  # a region that was clicked to give it a seed label
    DRAWN = 3  # painted, picked or imported, or made from the seeded labelling
    DELETED = 4  # its id is 0


RECORD = np.dtype(
    [("id", np.int64), ("origin", np.uint8), ("locked", bool), ("hidden", bool), ("name", object)]
)
MOST_ID = 2**63 - 1


def new_records(ids: Array | list[int], origin: Origin | Array) -> Array:
    records = np.zeros(len(ids), RECORD)
    records["id"], records["origin"], records["name"] = ids, origin, ""
    return records


NO_RECORDS = frozen(new_records([0], Origin.DELETED))  # key 0 is no object
