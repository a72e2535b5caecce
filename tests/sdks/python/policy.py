from math import inf

from loomyard import MEMORY, Execution, Locality, Node, Policy, Shape, asks, cluster, delay, reuse
from loomyard.promotion import Candidate


class Everything(Policy):
    """Uses every hook and every import."""

    name = "everything-python"

    ceiling_pct: float = 80.0
    spread_devices: bool = False
    wait_ms: int = 2000
    label: str = "rack"
    chain: int = 3
    after_ms: int = 1000

    def __post_init__(self) -> None:
        print("configured with", self.label)
        if not self.label:
            raise ValueError("label: it is empty")

    def score(self, shape: Shape, nodes: list[Node]) -> list[float]:
        if self.label == "fail":
            raise RuntimeError("failing as asked")  # FAIL
        if shape.execution == Execution.OPPORTUNISTIC:
            return [-cluster.node_load(node.id).opportunistic_queued for node in nodes]
        used = [100 * (1 - n.left(shape, MEMORY) / max(n.capacity[MEMORY], 1)) for n in nodes]
        return [pct if pct <= self.ceiling_pct else self.ceiling_pct - pct for pct in used]

    def choose_device(self, shape: Shape, node: int, resource: int) -> int:
        free = cluster.node_devices(node, resource)
        fitting = [i for i in range(len(free)) if free[i] >= shape.resources[resource]]
        return min(fitting, key=lambda i: -free[i] if self.spread_devices else free[i])

    def facts(self, ask: int, node: int) -> int:
        load, mix, tags = cluster.node_load(node), cluster.demand_mix(), asks.tags(ask)
        texts = [*cluster.resource_names(), cluster.node_name(node), cluster.node_rack(node)]
        texts += [asks.queue(ask), asks.app(ask), cluster.node_label(node, self.label) or ""]
        texts += [asks.tag(ask, "tier") or "", tags[0][1] if tags else ""]
        numbers = [
            len(cluster.device_resources()),
            cluster.largest_node()[MEMORY],
            load.containers + load.opportunistic[0],
            (cluster.node_usage(node) or [1])[0],
            cluster.class_allows(0, node) + cluster.class_preference(0, node),
            (mix[0][0].resources[MEMORY] + mix[0][1] if mix else 0) + cluster.demand_mix_revision(),
            (asks.current() is None) + asks.now_ms() // 60_000,
            int(min(asks.queue_share(ask), 9) * 4),
            asks.app_containers_on(ask, node, None),
            asks.app_containers_on(ask, node, ("tier", "gold")),
            asks.app_containers_near(ask, node, self.label) + asks.seed(ask) % 1000,
        ]
        return sum("".join(texts).encode()) + sum(numbers)

    def decide(self, offer: delay.Offer) -> delay.Verdict:
        left = self.wait_ms + self.facts(offer.ask, offer.node) % 499 - offer.waited_ms
        if left <= 0:
            first_in_rack = offer.offered == Locality.RACK and offer.last_granted is None
            return delay.AcceptAndReset() if first_in_rack else delay.Accept()
        if offer.offers == 2:
            return delay.Skip() if offer.pending % 2 == 0 else delay.SkipApp()
        return delay.WaitMs(left)

    def choose_successor(
        self, finished: reuse.Finished, successors: list[reuse.Successor]
    ) -> reuse.Verdict:
        if not finished.succeeded or finished.generation >= self.chain:
            return reuse.Free()
        if successors:
            return reuse.Inherit(len(successors) - 1)
        return reuse.HoldMs(200) if finished.idle_ms < 200 else reuse.Free()

    def rank(self, node: int, free: list[int], candidates: list[Candidate]) -> list[float]:
        def rank_of(candidate: Candidate) -> float:
            ran, progress = candidate.running_ms or 0, asks.progress(candidate.container)
            if ran < self.after_ms and not candidate.requested:
                return -inf
            return ran * (0.5 if progress is None else progress)

        return [rank_of(candidate) for candidate in candidates]
