"""What a batch has to do for each image, given what earlier runs and the user have left."""

import hashlib
import json
from collections.abc import Hashable
from functools import cache, cached_property
from importlib.metadata import version
from pathlib import Path

from ..core.files import file_identity
from ..io.read.kinds import is_image, list_images
from ..io.read.pairs import labels_by_image, name_of
from ..io.settings_file import detector_file
from .inputs import find_files, inputs_in
from .job import CARD, Job
from .names import FORMATS, output_path, path_from, short_names, stems_in
from .outcome import Outcome, message_of
from .records import FOLDER, Record, fingerprint, intact_record, is_due, read_record, version_of
from .request import Request


class Plan:
    """Images go by their index in `images`. `others` are the outcomes of all that is no image."""

    def __init__(self, request: Request) -> None:
        self.request, found = request, find_files(request.inputs, request.out, request.stacks)
        if request.mask is not None and len(found.images) > 1:
            found.images.pop(request.mask.resolve(), None)
        self.images = inputs_in(found.images.values(), request.scene)
        if not self.images:
            places = ", ".join(map(str, found.empty)) or "the files given"
            reasons = [f" {path.name}: {reason}" for path, reason in list(found.ignored.items())[:3]]
            raise FileNotFoundError(
                f"Found no image in {places}, results of a batch aside.{''.join(reasons)}"
            )
        self.stems = stems_in(request.out, self.images)
        self._files = short_names([image.path for image in self.images])
        self._fingerprint = cache(fingerprint)  # of inputs: many scenes share a file, and many images a mask
        self._wanted_parts: dict[int, dict[Path, Record]] = {}
        self.others = [Outcome(path, "failed", error="No image was found there.") for path in found.empty]
        self.others += [Outcome(path, "ignored", notes=(reason,)) for path, reason in found.ignored.items()]
        if (table := request.table) is not None and table.parent.resolve() == request.out:
            stems = {stem.casefold() for stem in self.stems}
            if table.stem.casefold() in stems:
                raise ValueError(f"{table.name} is the name of one image's table. Choose another one.")

    def output(self, index: int, format: str) -> Path:
        return output_path(self.request.out, self.stems[index], format)

    def rows(self, index: int) -> Path:
        """An image's part of the one table."""
        return self.request.out / FOLDER / "parts" / f"{self.stems[index]}.csv"

    def card(self, index: int) -> Path:
        """An image's part of the report."""
        return self.request.out / FOLDER / "parts" / f"{self.stems[index]}{CARD}"

    def columns(self, index: int) -> dict[str, str]:
        """The values that name an image in the one table."""
        path, _, scene, scene_name = self.images[index]
        return {"file": self._files[path]} | (
            {} if scene is None else {"scene": str(scene), "scene_name": scene_name}
        )

    def title(self, index: int) -> str:
        path, _, scene, scene_name = self.images[index]
        return self._files[path] + ("" if scene is None else f", scene {scene} ({scene_name})")

    def has_parts(self, index: int) -> bool:
        """Whether its latest job made or found them. One export that fails leaves an image in the table."""
        wanted = self._wanted_parts.get(index)
        return wanted is not None and all(_is_current(path, record) for path, record in wanted.items())

    def job(self, index: int, overwrite: bool = False, update: bool = False) -> Job | Outcome:
        """The job that makes what is missing, or why there is none."""
        image, request = self.images[index], self.request
        self._wanted_parts.pop(index, None)
        try:
            mask, work = self._mask_of(image.path), self.output(index, "ucm")
            recipe = json.dumps([self._recipe, mask and self._fingerprint(mask)], sort_keys=True)
            content = " ".join(map(self._fingerprint, image.header.files))
            record = Record(path_from(request.out, image.path), content, _digest(recipe), scene=image.scene)
            corrected = None if overwrite and "ucm" in request.exports else _corrections(work, record)
            outputs = self._outputs(index, record.source, renews=overwrite or update or bool(corrected))
            for output in outputs:
                self._require_replaceable(output)
            parts = [self.rows(index)] * bool(request.table) + [self.card(index)] * bool(request.html)
            wanted = {path: self._record_for(path, corrected or record) for path in [*outputs, *parts]}
            seen = {path: version_of(path) for path in wanted}
            due = [path for path in outputs if not (corrected and path == work)]
            due = [path for path in due if overwrite or is_due(path, wanted[path], update)]
            due += [path for path in parts if overwrite or not _is_current(path, wanted[path])]
        except (ValueError, OSError) as error:
            return Outcome(image.path, "failed", error=message_of(error), scene=image.scene)
        self._wanted_parts[index] = {path: wanted[path] for path in parts}
        if not due:
            notes = (f"It follows the corrections in {work.name}.",) if corrected else ()
            return Outcome(image.path, "skipped", tuple(outputs), notes, scene=image.scene)
        store = None if request.store is None else request.store / self.stems[index]
        return Job(
            request,
            image,
            {path: (wanted[path], seen[path]) for path in due},
            mask,
            store,
            corrected and work,
        )

    def _outputs(self, index: int, source: str, renews: bool) -> list[Path]:
        """If it `renews`, with an earlier run's exports, which would lie stale beside the new labels."""
        path = self.images[index].path
        formats = [self.request.labels or ("zarr" if path.is_dir() and is_image(path) else "tif")]
        formats += self.request.exports
        for format in FORMATS if renews else ():
            if (made := intact_record(self.output(index, format))) and made.source == source:
                formats.append(format)
        return [self.output(index, format) for format in dict.fromkeys(formats)]

    def _record_for(self, output: Path, record: Record) -> Record:
        """Only tables depend on what is measured."""
        if output.suffix != ".csv" or not self.request.properties:
            return record
        return record._replace(settings=_digest(record.settings + repr(self.request.properties)))

    def _require_replaceable(self, output: Path) -> None:
        if output.exists() and file_identity(output) in self._inputs:
            raise ValueError(f"Its result would replace the input {output}. Choose another output folder.")
        if output.is_dir():
            from ..io.ome_zarr import may_replace

            if output.suffix != ".zarr" or not may_replace(output):
                raise FileExistsError(
                    f"{output} holds something other than labels. Choose another output folder."
                )

    @cached_property
    def _recipe(self) -> list[object]:
        values = self.request.settings.values()
        if learned := detector_file(self.request.settings):
            values["detector"] = fingerprint(learned)
        return [version("napari-ucm"), values, self.request.unit]

    @cached_property
    def _masks(self) -> dict[str, list[Path]] | None:
        mask = self.request.mask
        if mask is None or not mask.is_dir() or is_image(mask):
            return None
        images = {image.path.resolve() for image in self.images}
        masks = [path for path in list_images(mask) if path.resolve() not in images]
        return labels_by_image(masks, {name_of(image.path) for image in self.images})

    @cached_property
    def _inputs(self) -> set[Hashable]:
        masks = [path for paths in (self._masks or {}).values() for path in paths]
        images = [path for image in self.images for path in image.header.files]
        return {
            file_identity(path) for path in [*images, *masks, self.request.mask] if path and path.exists()
        }

    def _mask_of(self, image: Path) -> Path | None:
        if self._masks is None:
            return self.request.mask
        found = self._masks.get(name_of(image), [])
        if len(found) != 1:
            raise ValueError(
                f"{self.request.mask} needs one mask named {name_of(image)}, but has {len(found)}."
            )
        return found[0]


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _corrections(work: Path, wanted: Record) -> Record | None:
    """If the user has edited the .ucm file of this very image, the record for all that follows from it."""
    if not work.is_file() or (made := read_record(work, found := fingerprint(work))) is None:
        return None
    if made.output == found or (made.input, made.scene) != (wanted.input, wanted.scene):
        return None
    return wanted._replace(settings=made.settings, corrections=found)


def _is_current(part: Path, wanted: Record) -> bool:
    made = intact_record(part)
    return made is not None and made.same_origin(wanted) and made.corrections == wanted.corrections
