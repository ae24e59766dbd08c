"""Which photos train the picker, which choose its settings, and which only score it."""

from pathlib import Path

# All twenty, whichever of them a copy of the GrabCut set holds.
BSDS_IN_GRABCUT = {
    *(21077, 24077, 37073, 65019, 69020, 86016, 106024, 124084, 153077, 153093),
    *(181079, 189080, 208001, 209070, 227092, 271008, 304074, 326038, 376043, 388016),
}


def coco_photos(data: Path, part: str) -> list[Path]:
    """In name order, every fifth is "test", every tenth from the second is "choose", the rest "train"."""
    photos = sorted((data / "coco_objects").glob("image_*.jpg"))
    parts = ["test", "choose", "train", "train", "train", "test", "train", "train", "train", "train"]
    return [photo for index, photo in enumerate(photos) if parts[index % 10] == part]


def coco_masks(photo: Path) -> list[Path]:
    return sorted(photo.parent.glob(f"mask_{photo.stem.removeprefix('image_')}_*.png"))


def bsds_photos(data: Path) -> list[Path]:
    photos = [photo for part in ("val", "train") for photo in (data / "bsds500/images" / part).glob("*.jpg")]
    return sorted(photo for photo in photos if int(photo.stem) not in BSDS_IN_GRABCUT)
