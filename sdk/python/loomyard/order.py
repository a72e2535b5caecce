"""The order hook: `order_keys(self, waiting: list[int]) -> list[Key]`.

It gives one key for each waiting app, independent of the others, from what `loomyard.apps` says.
"""

from typing import NamedTuple

from wit_world.imports.apps import PastRun, Service

__all__ = ["Key", "PastRun", "Service"]


class Key(NamedTuple):
    """An app's place in its queue. It stands until something that was read for it changes."""

    value: float
    """The lowest goes first. `inf` holds the app back, until the starvation limit."""
    again_ms: int | None = None
    """Ask again after this long (at least 1,000), as a key that ages must be."""
