"""The locality-delay hook: `decide(self, offer: Offer) -> Verdict`."""

from wit_world.exports.locality_delay import Offer, Verdict
from wit_world.exports.locality_delay import Verdict_Accept as Accept
from wit_world.exports.locality_delay import Verdict_AcceptAndReset as AcceptAndReset
from wit_world.exports.locality_delay import Verdict_Skip as Skip
from wit_world.exports.locality_delay import Verdict_SkipApp as SkipApp
from wit_world.exports.locality_delay import Verdict_WaitMs as WaitMs

__all__ = ["Accept", "AcceptAndReset", "Offer", "Skip", "SkipApp", "Verdict", "WaitMs"]
