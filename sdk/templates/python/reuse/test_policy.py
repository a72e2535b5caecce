from types import SimpleNamespace

from loomyard.reuse import Free, Inherit
from policy import ShortChains


def test_room_is_freed_at_the_end_of_the_chain():
    policy, successors = ShortChains.configure({"chain": 2}), [SimpleNamespace()]
    first, second = (SimpleNamespace(succeeded=True, generation=n) for n in (1, 2))
    assert policy.choose_successor(first, successors) == Inherit(0)
    assert policy.choose_successor(second, successors) == Free()
