"""JSON from other tools, checked against a model, with a short message for what does not fit."""

import json
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from .kinds import explained

Model = TypeVar("Model")

_adapter: Any = cache(TypeAdapter)


def read_json(path: Path) -> Any:
    with explained("It is not JSON in Unicode:", RecursionError):
        return json.loads(path.read_bytes())


def checked(model: type[Model], values: Any, subject: str) -> Model:
    try:
        return _adapter(model).validate_python(values)
    except ValidationError as error:
        fault = max(error.errors(), key=lambda fault: len(fault["loc"]))  # the likeliest member of a union
        place = ".".join(str(part) for part in fault["loc"] if "[" not in str(part))
        raise ValueError(f"{subject} is not valid{place and ' at '}{place}: {fault['msg']}.") from None
