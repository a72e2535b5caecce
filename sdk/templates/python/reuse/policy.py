from loomyard import Policy
from loomyard.reuse import Finished, Free, Inherit, Successor, Verdict


class ShortChains(Policy):
    """Passes room to the most urgent successor, for a few containers in a row."""

    name = "my-policy"

    chain: int = 4

    def choose_successor(self, finished: Finished, successors: list[Successor]) -> Verdict:
        if finished.succeeded and successors and finished.generation < self.chain:
            return Inherit(0)
        return Free()
