from math import inf

from loomyard import Policy
from loomyard.promotion import Candidate


class MostAtStake(Policy):
    """Promotes the container that an eviction would cost the most work."""

    name = "my-policy"

    after_ms: int = 0

    def rank(self, node: int, free: list[int], candidates: list[Candidate]) -> list[float]:
        ran = [candidate.running_ms or 0 for candidate in candidates]
        return [ms if ms >= self.after_ms else -inf for ms in ran]
