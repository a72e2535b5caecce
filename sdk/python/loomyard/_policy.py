"""The base class, and typed settings."""

import dataclasses
import typing
from typing import Any, ClassVar, Self, dataclass_transform

from wit_world.exports.manifest import ScoreScope


@dataclass_transform(frozen_default=True)
@dataclasses.dataclass(frozen=True)
class Policy:
    """Annotated attributes are settings, and each needs a default: `wait_ms` is set by `wait-ms`.

    A setting is a `bool`, `int`, `float` or `str`, or a `list` or `dict` of those. To refuse a
    value, raise `ValueError` in `__post_init__`. The docstring's first line is the summary.
    """

    name: ClassVar[str] = "unnamed"
    version: ClassVar[str] = "0.1.0"
    scope: ClassVar[ScoreScope] = ScoreScope.SHAPE
    """Under `SHAPE`, scores are cached, and may depend only on the shape and that one node."""

    def __init_subclass__(cls) -> None:
        dataclasses.dataclass(frozen=True)(cls)

    @classmethod
    def configure(cls, settings: dict[str, Any]) -> Self:
        """Makes one from settings as the host passes them, or raises `ValueError`."""
        names, hints = cls._names(), typing.get_type_hints(cls)
        for key, value in settings.items():
            if key not in names:
                raise ValueError(f"{key}: no such setting; it has {', '.join(names) or 'none'}")
            hint = hints[names[key]]
            if not _is_a(value, hint):
                wanted = hint.__name__ if isinstance(hint, type) else hint
                raise ValueError(f"{key}: expected {wanted}, and got {value!r}")
        return cls(**{names[key]: value for key, value in settings.items()})

    def settings(self) -> dict[str, Any]:
        """The settings in force, defaults included."""
        return {key: getattr(self, name) for key, name in self._names().items()}

    @classmethod
    def _names(cls) -> dict[str, str]:
        fields = (field.name for field in dataclasses.fields(cls) if field.init)
        return {name.replace("_", "-"): name for name in fields}


def _is_a(value: object, hint: Any) -> bool:
    kind, parts = typing.get_origin(hint) or hint, typing.get_args(hint)
    if parts and isinstance(value, list | dict) and type(value) is kind:
        items = value.values() if isinstance(value, dict) else value
        return all(_is_a(item, parts[-1]) for item in items)
    return type(value) is kind or (kind is float and type(value) is int)
