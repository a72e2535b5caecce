"""The reuse hook: `choose_successor(self, finished, successors: list[Successor]) -> Verdict`."""

from wit_world.exports.reuse import Finished, Successor, Verdict
from wit_world.exports.reuse import Verdict_Free as Free
from wit_world.exports.reuse import Verdict_HoldMs as HoldMs
from wit_world.exports.reuse import Verdict_Inherit as Inherit

__all__ = ["Finished", "Free", "HoldMs", "Inherit", "Successor", "Verdict"]
