from loomyard import MEMORY, Node, Policy, Shape


class Headroom(Policy):
    """Packs each node up to a ceiling of memory use, and spreads what goes beyond it."""

    name = "my-policy"

    ceiling_pct: float = 80.0

    def score(self, shape: Shape, nodes: list[Node]) -> list[float]:
        return [self.score_node(shape, node) for node in nodes]

    def score_node(self, shape: Shape, node: Node) -> float:
        used_pct = 100 * (1 - node.left(shape, MEMORY) / max(node.capacity[MEMORY], 1))
        return used_pct if used_pct <= self.ceiling_pct else self.ceiling_pct - used_pct
