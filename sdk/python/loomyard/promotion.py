"""The promotion hook: `rank(self, node, free, candidates: list[Candidate]) -> list[float]`."""

from wit_world.exports.promotion import Candidate

__all__ = ["Candidate"]
