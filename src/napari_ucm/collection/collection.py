"""The `Collection`: its images, its recipe and its outputs, and where each image's marks are kept."""

import json
import os
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from ..api.pipeline import open_work
from ..core.files import replacing
from ..detectors.guess import Guess
from ..detectors.registry import get_detector
from ..editing.settings import Settings
from ..io.class_list import class_file
from ..io.read.checked import checked, explained, read_json
from ..io.read.kinds import TRUTH_SUFFIXES, is_image, labels_by_image, name_of, only, path_from, suffix_of
from ..io.settings_file import FOLDER, copy_detector, located, portable, with_detector_near
from ..io.work.marks import summary_of
from ..measure.columns import check_properties
from .members import Member, MemberList, list_members
from .recipe import ImageSpec, read_recipe, settle
from .records import intact_record

FILE, VERSION = f"{FOLDER}/batch.json", 2
DONE_FILE, LAST_FILE = "ucm-done.json", ".ucm-last"
PLAIN = ("labels", "exports", "properties", "scene", "stacks")  # the fields that are saved as they are
GIVEN_PATHS, OUTPUT_PATHS = ("mask", "truth", "store"), ("table", "summary", "html")
LABEL_FORMATS = {"tif": ".tif", "png": ".png", "zarr": ".ome.zarr"}
OUTLINE_FORMATS = {"coco": ".json", "geojson": ".geojson", "imagej": ".zip"}
TRACK_FORMATS = {"lineage": ".tracks.csv", "geff": ".geff", "trackmate": ".xml"}
FORMATS = LABEL_FORMATS | {name: f".{name}" for name in ("csv", "ply", "mat", "ucm")}
FORMATS |= OUTLINE_FORMATS | TRACK_FORMATS


@dataclass(frozen=True)
class Collection:
    """The arguments of `segment_files`, with absolute paths. `changed` gives one with other values.

    `home` is the folder that it was opened from: that of the images, or `out`. New marks are saved there.
    """

    inputs: tuple[Path, ...]
    out: Path
    home: Path
    recipe: Settings = field(default_factory=Settings)
    labels: str | None = None
    exports: tuple[str, ...] = ()
    properties: tuple[str, ...] = ()
    mask: Path | None = None
    truth: Path | None = None
    store: Path | None = None
    table: Path | None = None
    summary: Path | None = None
    html: Path | None = None
    scene: int | str | None = None
    stacks: bool = False
    corrections: bool = True
    _ticked: dict[Path, set[str]] = field(default_factory=dict, init=False, compare=False, repr=False)

    def check(self) -> None:
        """Name what is wrong once, before any work."""
        for names, known in (([self.labels] if self.labels else [], LABEL_FORMATS), (self.exports, FORMATS)):
            if unknown := [name for name in names if name not in known]:
                raise ValueError(f"There is no format {unknown[0]!r}. Choose from: {', '.join(known)}.")
        for role, path in (("mask", self.mask), ("truth", self.truth)):
            if path is not None and not path.exists():
                raise FileNotFoundError(f"There is no {role} {path}.")
        check_properties(self.properties)
        if self.recipe.detector is not None:
            try:
                get_detector(self.recipe.detector, **(options := self.recipe.options))
            except TypeError as error:
                raise ValueError(f"A value among {options} is of the wrong kind: {error}") from error
        stems = {member.stem.casefold() for member in self.members}
        for role, path in (("table", self.table), ("summary", self.summary), ("report", self.html)):
            if path is None:
                continue
            suffixes = (".html", ".htm") if role == "report" else (".csv",)
            is_among_results = path.parent.resolve() == self.out
            if path.suffix.lower() not in suffixes:
                raise ValueError(f"The {role} is a {suffixes[0]} file, and cannot be called {path.name}.")
            if not (path.parent.is_dir() or is_among_results):
                raise FileNotFoundError(f"Cannot write {path.name}: there is no folder {path.parent}.")
            if role != "report" and is_among_results and path.stem.casefold() in stems:
                raise ValueError(f"{path.name} is the name of one image's table. Choose another one.")
        if self.table is not None and self.table == self.summary:
            raise ValueError(f"The table and the summary cannot both be {self.table.name}.")
        if self.truth is not None and not any(self.truths.values()):
            raise ValueError(f"{self.truth} has labels for no image, such as {self.members[0].path.name}.")

    def changed(self, **values: Any) -> Collection:
        """With the same images, which are not listed again."""
        other = replace(self, **values)
        vars(other)["listing"] = self.listing
        return other

    @cached_property
    def listing(self) -> MemberList:
        listing = list_members(self.inputs, self.out, self.scene, self.stacks, self.mask)
        if not listing.members:
            places = ", ".join(map(str, listing.empty)) or "the files given"
            reasons = [f" {path.name}: {reason}" for path, reason in list(listing.ignored.items())[:3]]
            raise FileNotFoundError(f"Found no image in {places}, results of a run aside.{''.join(reasons)}")
        return listing

    @property
    def members(self) -> list[Member]:
        return self.listing.members

    @cached_property
    def settled(self) -> tuple[Settings, Guess | None]:
        return settle(self.recipe, self.members)

    def spec_of(self, member: Member) -> ImageSpec:
        if self.mask is not None and not self.masks[member]:
            raise ValueError(f"{self.mask} needs one mask named {name_of(member.path)}, but has none.")
        work = self.work_of(member) if self.corrections else None
        is_done = work is not None and self.is_done(member)
        store = None if self.store is None else self.store / member.stem
        return ImageSpec(member, self.settled[0], work, is_done, only(self.masks.get(member, [])), store)

    def output(self, member: Member, format: str | None = None) -> Path:
        """By default, its labels."""
        is_zarr = member.path.is_dir() and is_image(member.path)
        format = format or self.labels or ("zarr" if is_zarr else "tif")
        stem = member.stem.removesuffix(".ome") if format == "zarr" else member.stem
        return self.out / (stem + FORMATS[format])

    @property
    def class_file(self) -> Path:
        places = [class_file(folder) for folder in (self.home, self.out, self.members[0].path.parent)]
        return next((path for path in places if path.exists()), places[0])

    def places(self, member: Member) -> list[Path]:
        """Where its marks may be: as `a.tif.ucm` or `a.ucm` beside it, or as `a.ucm` among the results.

        New marks go to the first.
        """
        path, scene = member.path, f".scene{member.scene}" if member.scene else ""
        beside = [path.with_name(f"{path.name}{scene}.ucm"), path.with_name(f"{member.stem}.ucm")]
        if path.with_name(member.stem).is_file():  # then a.png.ucm is the work on a.png, and not on a.png.png
            beside.pop()
        among_results = [self.output(member, "ucm")]
        return [*among_results, *beside] if self.home == self.out else [*beside, *among_results]

    def work_of(self, member: Member) -> Path | None:
        """The file of the user's work on it; of several, the newest with marks. An export is none."""
        present = filter(Path.is_file, dict.fromkeys(self.places(member)))
        found = [path for path in present if self._is_ticked(path) or not intact_record(path)]
        if len(found) > 1:
            found.sort(key=lambda work: work.stat().st_mtime)
            found.sort(key=lambda work: self._is_ticked(work) or summary_of(work).has_marks)
        return found[-1] if found else None

    def place_of(self, member: Member) -> Path:
        """The file that has or will have its work."""
        return self.work_of(member) or self.places(member)[0]

    def is_done(self, member: Member) -> bool:
        return any(map(self._is_ticked, self.places(member)))

    def set_done(self, member: Member, is_done: bool) -> None:
        """Each list is changed as it is now, so that the ticks of others who work in the folder stay."""
        for work in [self.place_of(member)] if is_done else self.places(member):
            names = done_in(work.parent)
            if is_done != (work.name in names):
                names ^= {work.name}
                with replacing(work.parent / DONE_FILE) as partial:
                    partial.write_text(json.dumps({"done": sorted(names)}, separators=(",\n", ":")))
            self._ticked[work.parent] = names

    def _is_ticked(self, work: Path) -> bool:
        if work.parent not in self._ticked:
            self._ticked[work.parent] = done_in(work.parent)
        return work.name in self._ticked[work.parent]

    def last(self) -> Member:
        """Where the user stopped."""
        path = self.home / LAST_FILE
        name = os.fsdecode(path.read_bytes()) if path.exists() else None
        stopped = (member for member in self.members if name and self.places(member)[0].name == name)
        return next(stopped, self.members[0])

    def stop_at(self, member: Member) -> None:
        with replacing(self.home / LAST_FILE, durable=False) as partial:
            partial.write_bytes(os.fsencode(self.places(member)[0].name))

    @cached_property
    def masks(self) -> dict[Member, list[Path]]:
        return self._paired(self.mask)

    @cached_property
    def truths(self) -> dict[Member, list[Path]]:
        return self._paired(self.truth)

    def _paired(self, place: Path | None) -> dict[Member, list[Path]]:
        """One file serves all images. In a folder, each has that of its results' name, or else of its own."""
        if place is None or not place.is_dir() or is_image(place):
            return {} if place is None else {member: [place] for member in self.members}
        images = {member.path.resolve() for member in self.members}
        files = [path for path in place.iterdir() if is_image(path) or suffix_of(path) in TRUTH_SUFFIXES]
        names = {name for member in self.members for name in (member.stem, name_of(member.path))}
        found = labels_by_image([path for path in files if path.resolve() not in images], names)
        return {one: found.get(one.stem) or found.get(name_of(one.path), []) for one in self.members}

    def save(self, folder: Path) -> None:
        """So that `open` finds it there, also after it has moved. A copy of a folder gets its own results."""

        def relative(path: Path | None, start: Path = folder) -> Any:
            return path and path_from(start, path.expanduser().absolute()).as_posix()

        values = {name: getattr(self, name) for name in PLAIN}
        values |= {name: relative(getattr(self, name)) for name in GIVEN_PATHS}
        values |= {name: relative(getattr(self, name), self.out) for name in OUTPUT_PATHS}
        values["out"] = None if self.out == sibling(folder, "results") else relative(self.out)
        values["inputs"] = list(map(relative, self.inputs))
        values |= {"version": VERSION, "settings": portable(self.recipe, folder)}
        (folder / FOLDER).mkdir(parents=True, exist_ok=True)
        copy_detector(self.recipe, folder / FOLDER, overwrite=True)
        with replacing(folder / FILE, durable=False) as partial:
            partial.write_text(json.dumps(values, indent=1))

    @classmethod
    def saved_for(cls, folder: Path) -> Collection | None:
        """None if the folder was never run or given a recipe, or if its images are gone."""
        is_saved = any((place / FILE).is_file() for place in (folder, sibling(folder, "results")))
        with suppress(FileNotFoundError):
            if is_saved and (collection := cls.open(folder)).members:
                return collection
        return None

    @classmethod
    def open(cls, folder: Path, recipe: Settings | None = None) -> Collection:
        """A folder of images, or the results of a run, with the recipe that was last used there.

        Where none was, it takes that of its saved work, or else `recipe`.
        """
        folder = folder.resolve()
        if (folder / FILE).is_file():
            return cls._load(folder)
        if ((out := sibling(folder, "results")) / FILE).is_file():
            return replace(cls._load(out), inputs=(folder,), home=folder)
        new = cls((folder,), out, folder)
        for member in [new.last(), *new.members] if any(folder.glob("*.ucm")) else []:
            with suppress(ValueError, OSError):  # a bad file is named when its turn comes
                if (work := new.work_of(member)) and (saved := open_work(work)).trees.can_resume:
                    source = replace(saved.source, path=str(member.path))
                    return new.changed(recipe=read_recipe(saved.settings, source))
        return new.changed(recipe=recipe or Settings())

    @classmethod
    def _load(cls, folder: Path) -> Collection:
        def absolute(path: Any, start: Path = folder) -> Any:
            return path and Path(os.path.normpath(start / path))

        with explained(f"Cannot read the recipe in {folder / FILE}:", LookupError, TypeError, AttributeError):
            values = {"out": "."} | json.loads((folder / FILE).read_bytes())
            if values.pop("version") > VERSION:
                raise ValueError("it is from a newer napari-ucm. Please upgrade.")
            recipe = Settings.of({"unit": values.pop("unit", None)} | values.pop("settings"))
            values["out"] = absolute(values["out"]) or sibling(folder, "results")
            values |= {name: absolute(values.get(name)) for name in GIVEN_PATHS}
            values |= {name: absolute(values.get(name), values["out"]) for name in OUTPUT_PATHS}
            values |= {name: tuple(values[name]) for name in ("exports", "properties")}
            values["inputs"] = tuple(map(absolute, values["inputs"]))
            return cls(**values, home=folder, recipe=with_detector_near(located(recipe, folder), folder))


def sibling(folder: Path, role: str) -> Path:
    """A folder beside the images' own, so that no later run takes an output for an input."""
    folder = folder.resolve()
    return folder.parent / f"{folder.name}_{role}"


def done_in(folder: Path) -> set[str]:
    """The names of the work files there that are ticked as done."""
    path = folder / DONE_FILE
    with explained(f"Cannot read the done marks in {path}."):
        lists = checked(dict[str, Any], read_json(path), "It") if path.exists() else {}
        return checked(set[str], lists.get("done", []), "The list")
