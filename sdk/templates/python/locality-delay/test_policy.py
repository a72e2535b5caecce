from types import SimpleNamespace

from loomyard.delay import Accept, WaitMs
from policy import Patient


def test_it_waits_out_the_rest_of_its_time():
    policy = Patient.configure({"wait-ms": 500})
    assert policy.decide(SimpleNamespace(waited_ms=200)) == WaitMs(300)
    assert policy.decide(SimpleNamespace(waited_ms=500)) == Accept()
