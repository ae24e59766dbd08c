"""The base of the objects that users hold in a console, where a slip must not pass in silence."""

import inspect
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import Any, ClassVar


class _Listing(type):
    """`help()` lists what `dir` of the class gives."""

    _internal: Iterable[str]

    def __dir__(cls) -> list[str]:
        attributes = (name for base in cls.__mro__ for name in inspect.get_annotations(base))
        names = {*super().__dir__(), *attributes} - set(cls._internal)
        return sorted(name for name in names if not name.startswith("_") or name == "__init__")

    @property
    def __signature__(cls) -> inspect.Signature:
        """That of `__init__` without `self`, which `__call__` would hide."""
        whole = inspect.signature(inspect.getattr_static(cls, "__init__"))
        return inspect.Signature(list(whole.parameters.values())[1:])

    def __call__(cls, *arguments: Any, **options: Any) -> Any:
        made = super().__call__(*arguments, **options)
        made._is_made = True
        return made


class Public(metaclass=_Listing):
    """Tab and `help()` show its public members alone. Only those with a setter can be set."""

    _internal: ClassVar[Iterable[str]] = ()  # members that only the package itself uses
    _advice: ClassVar[Mapping[str, str]] = {}  # for the names that users are likely to set by mistake
    _is_made = False

    def __dir__(self) -> list[str]:
        return [name for name in dir(type(self)) if name != "__init__"]

    def __setattr__(self, name: str, value: Any) -> None:
        if self._is_made and not name.startswith("_") and not self._can_set(name):
            kind, near = type(self).__name__, get_close_matches(name, filter(self._can_set, dir(self)), 1)
            fault = f"{kind}.{name} cannot be set" if name in dir(self) else f"{kind} has no {name!r} to set"
            advice = self._advice.get(name) or (f"Did you mean {near[0]!r}?" if near else "")
            raise AttributeError(f"{fault}. {advice}".strip())
        object.__setattr__(self, name, value)

    def _can_set(self, name: str) -> bool:
        member = getattr(type(self), name, None)
        if isinstance(member, property):
            return member.fset is not None
        is_own = name in vars(self) or member is not None
        return is_own and name not in dir(type(self)) and not inspect.isfunction(member)
