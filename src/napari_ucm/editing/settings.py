"""Everything that decides how an image becomes labels, in a form that can be saved."""

import json
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import field, fields, replace
from functools import cache
from typing import Annotated, Any, Self

from pydantic import (
    BeforeValidator,
    ConfigDict,
    Field,
    FiniteFloat,
    StrictBool,
    TypeAdapter,
    ValidationError,
    field_validator,
    model_validator,
)
from pydantic.dataclasses import dataclass

from ..hierarchy.best import Best
from ..image.geometry import unit_symbol
from ..measure.filters import Keep, check_filters
from ..measure.formulas import check_columns
from ..tracking.linking import TrackSettings


def _plain(value: Any) -> Any:
    """numpy's numbers and arrays, and paths, as JSON holds them."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value.tolist() if hasattr(value, "tolist") else value


def _number(value: Any) -> Any:
    if isinstance(value := _plain(value), str | bool):  # pydantic would take "1" and true for numbers
        raise ValueError("must be a number")
    return value


def _channel(value: Any) -> Any:
    value = _plain(value)
    if not (value is None or isinstance(value, str) or (type(value) is int and value >= 0)):
        raise ValueError("must be a channel's name, or its number from 0")
    return value


def _columns(value: Any) -> Any:
    return check_columns(value) if isinstance(value, str | Iterable) else value


def channel_number(channel: Any, names: Sequence[str]) -> Any:
    """Where a channel that is given by name lies among an image's. Anything else stays as it is."""
    if isinstance(channel, str) and names.count(channel) != 1:
        count = "more than one" if channel in names else "no"
        found = f"are {', '.join(names)}" if names else "have no names: give its number"
        raise ValueError(f"There is {count} channel {channel!r}. The channels {found}.")
    return names.index(channel) if isinstance(channel, str) else channel


Plain = BeforeValidator(_plain)
Number = Annotated[FiniteFloat, BeforeValidator(_number)]
Count = Annotated[int, BeforeValidator(_number), Field(ge=0)]

LEVEL = ("threshold", "regions", "best")
FILTERS = ("keep", "fill_holes", "columns", "tracking")
CHANNEL_OPTIONS = ("nuclei", "boundary", "foreground")  # the detectors' settings that choose a channel


@dataclass(frozen=True, config=ConfigDict(extra="forbid", defer_build=True))
class Settings:
    """The arguments of `segment`, the level to cut at, and the filters.

    None leaves a choice to the image or the detector.

    Attributes
    ----------
    detector : str, optional
        A name, or the path of a learned detector.
    options : dict
        That detector's own settings, such as `scale`.
    axes, channel, slices, spacing, merge, min_size, min_depth
        As in `segment`. A channel goes by its name or its number, also among the options.
    unit : str, optional
        Of `spacing`, the filters and the tables. A file's own pixel size is converted to it.
    threshold, regions, best : optional
        The level: a height, a number of regions, or a rule that gives each region its own.
    keep : tuple of Keep
        Ranges of the region table's columns. Regions outside any of them become 0.
    fill_holes : bool
        Give each region the 0s that it encloses.
    columns : tuple of str
        More columns for the table and the filters, each as NAME = EXPRESSION. A mapping will do.
    tracking : TrackSettings, optional
        Follow the objects of a movie, as in `track`.

    Examples
    --------
    >>> Settings("gradient", {"scale": 2}, regions=25).arguments()["scale"]
    2
    """

    detector: Annotated[str | None, Plain] = None
    options: dict[str, Annotated[Any, Plain]] = field(default_factory=dict)
    axes: str | None = None
    channel: Annotated[Any, BeforeValidator(_channel)] = None
    slices: Annotated[StrictBool, Plain] = False
    spacing: Annotated[tuple[Annotated[Number, Field(gt=0)], ...] | None, Plain] = None
    merge: str | None = None
    min_size: Count | None = None
    threshold: Number | None = None
    regions: Count | None = None
    min_depth: Annotated[Number, Field(ge=0)] = 0
    best: Best | None = None
    keep: tuple[Keep, ...] = ()
    fill_holes: Annotated[StrictBool, Plain] = False
    unit: Annotated[str | None, BeforeValidator(unit_symbol)] = None
    columns: Annotated[tuple[str, ...], BeforeValidator(_columns)] = ()
    tracking: TrackSettings | None = None

    @field_validator("options")
    @classmethod
    def _check_options(cls, options: dict[str, Any]) -> dict[str, Any]:
        if options.keys() & {setting.name for setting in fields(cls)}:
            raise ValueError('must be the detector\'s own settings, such as {"scale": 2}')
        for name, value in options.items():
            is_text = isinstance(value, str) and name not in CHANNEL_OPTIONS  # a channel may be called 405
            if is_text and re.fullmatch(r"true|false|[-+\d.,]+", value.strip().lower()):
                raise ValueError(f"must have {name} like 1.5 or false, without quotes")
        return {name: tuple(value) if type(value) is list else value for name, value in options.items()}

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if self.threshold is not None and self.regions is not None:
            raise ValueError("give a threshold or a number of regions, not both")
        check_filters(self.keep, self.columns)
        return self

    @classmethod
    def of(cls, values: dict[str, Any]) -> Settings:
        """From plain values, where None is the default. A wrong one raises a short ValueError."""
        try:
            return _adapter().validate_python({name: v for name, v in values.items() if v is not None})
        except ValidationError as error:
            raise ValueError(_sentence(error.errors()[0])) from None

    def values(self) -> dict[str, Any]:
        """As JSON holds them."""
        return _adapter().dump_python(self, mode="json")

    def naming(self, channels: Sequence[str]) -> Settings:
        """With each channel by its name among these, so that it is found wherever a file stores it."""
        names = {number: name for number, name in enumerate(channels) if name and channels.count(name) == 1}
        chosen = {key: names.get(one, one) for key, one in self.options.items() if key in CHANNEL_OPTIONS}
        return replace(self, channel=names.get(self.channel, self.channel), options=self.options | chosen)

    def arguments(self) -> dict[str, Any]:
        """The keyword arguments for `segment`."""
        left_out = ("options", "unit", *LEVEL, *FILTERS)
        return {name: value for name, value in vars(self).items() if name not in left_out} | self.options


@cache
def _adapter() -> TypeAdapter[Settings]:
    return TypeAdapter(Settings)


def _sentence(error: Any) -> str:
    name = ".".join(str(part) for part in error["loc"] if isinstance(part, str))
    if error["type"] == "unexpected_keyword_argument":
        return f"there is no setting {name!r}. There are: {', '.join(f.name for f in fields(Settings))}."
    fault = error["msg"].removeprefix("Value error, ").replace("Input should", "must")
    if fault.endswith((".", "?")):  # a whole sentence already
        return fault
    fault = fault.replace("a valid boolean", "true or false")
    return f"{name} {fault}, not {json.dumps(error['input'], default=repr)}." if name else f"{fault}."
