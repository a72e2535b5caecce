from loomyard import Policy, apps
from loomyard.order import Key


class ShortFirst(Policy):
    """Serves the shortest estimate first, and lets a long wait make up for length."""

    name = "my-policy"

    unknown_ms: int = 3_600_000
    ageing: float = 1.0

    def order_keys(self, waiting: list[int]) -> list[Key]:
        # All apps age alike, so the arrival stands for the wait, and no key needs `again_ms`.
        return [Key(self.length_ms(app) + self.ageing * apps.arrived_ms(app)) for app in waiting]

    def length_ms(self, app: int) -> int:
        estimate_ms = apps.estimate_ms(app)
        return self.unknown_ms if estimate_ms is None else estimate_ms
