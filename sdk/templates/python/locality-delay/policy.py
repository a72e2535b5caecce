from loomyard import Policy
from loomyard.delay import Accept, Offer, Verdict, WaitMs


class Patient(Policy):
    """Waits a while for a wanted node, and then takes what is offered."""

    name = "my-policy"

    wait_ms: int = 2000

    def decide(self, offer: Offer) -> Verdict:
        left = self.wait_ms - offer.waited_ms
        return WaitMs(left) if left > 0 else Accept()
