from math import inf
from types import SimpleNamespace

from policy import MostAtStake


def test_the_longest_running_goes_first_and_the_newest_waits():
    policy = MostAtStake.configure({"after-ms": 100})
    candidates = [SimpleNamespace(running_ms=ms) for ms in (100, 900, None)]
    assert policy.rank(0, [8, 8], candidates) == [100, 900, -inf]
