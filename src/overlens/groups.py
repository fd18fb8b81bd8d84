"""Connected components."""

from collections import defaultdict
from collections.abc import Iterable


def connected_groups(count: int, pairs: Iterable[tuple[int, int]]) -> list[list[int]]:
    """Group the numbers below `count` that `pairs` link, directly or not, keeping their order.

    >>> connected_groups(5, [(3, 0), (4, 3)])
    [[0, 3, 4], [1], [2]]
    """
    parent = list(range(count))

    def root(i: int) -> int:
        while parent[i] != i:
            parent[i] = parent[parent[i]]
            i = parent[i]
        return i

    for a, b in pairs:
        parent[root(a)] = root(b)
    groups = defaultdict(list)
    for i in range(count):
        groups[root(i)].append(i)
    return list(groups.values())
