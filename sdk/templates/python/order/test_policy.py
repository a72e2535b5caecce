from loomyard import apps
from loomyard.order import Key
from policy import ShortFirst


def test_a_short_app_goes_first_unless_it_came_much_later(monkeypatch):
    # These stand in for the host. An app arrives at the second of its id, and 0 has no estimate.
    monkeypatch.setattr(apps, "arrived_ms", lambda app: app * 1000)
    monkeypatch.setattr(apps, "estimate_ms", lambda app: None if app == 0 else 500)
    policy = ShortFirst.configure({"unknown-ms": 5000})
    assert policy.order_keys([0, 1, 9]) == [Key(5000), Key(1500), Key(9500)]
