from loomyard import Execution, Node, Shape
from policy import Headroom


def test_the_fullest_node_under_the_ceiling_wins():
    policy = Headroom.configure({"ceiling-pct": 75})
    nodes = [Node(0, [8, 8], [8, 8]), Node(1, [8, 8], [8, 4]), Node(2, [8, 8], [8, 2])]
    assert policy.score(Shape([1, 2], Execution.GUARANTEED, 0), nodes) == [25, 75, -25]
