"""Short messages for what is wrong with a file, such as another tool's JSON that does not fit a model."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

_adapter: Any = cache(TypeAdapter)


def read_json(path: Path) -> Any:
    with explained("It is not JSON in Unicode:", RecursionError):
        return json.loads(path.read_bytes())


def checked[Model](model: type[Model], values: Any, subject: str) -> Model:
    try:
        return _adapter(model).validate_python(values)
    except ValidationError as error:
        fault = max(error.errors(), key=lambda fault: len(fault["loc"]))  # the likeliest member of a union
        place = ".".join(str(part) for part in fault["loc"] if "[" not in str(part))
        raise ValueError(f"{subject} is not valid{place and ' at '}{place}: {fault['msg']}.") from None


@contextmanager
def explained(start: str, *kinds: type[Exception]) -> Iterator[None]:
    """A ValueError, or an error of these kinds, becomes a ValueError whose message starts so."""
    caught: tuple[type[Exception], ...] = (ValueError, *kinds)
    try:
        yield
    except caught as error:
        raise ValueError(f"{start} {error}") from error
