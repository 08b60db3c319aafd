"""Graph searches, without recursion so that a long chain of FMUs is no limit."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import TypeVar

Node = TypeVar("Node", bound=Hashable)


def postorder(roots: Iterable[Node], edges: Mapping[Node, Sequence[Node]], seen: set[Node]) -> list[Node]:
    """The nodes not yet `seen` that the roots lead to, each after all that it leads to, cycles apart."""
    order = []
    for root in roots:
        if root in seen:
            continue
        seen.add(root)
        path = [(root, iter(edges.get(root, ())))]
        while path:
            following = next((node for node in path[-1][1] if node not in seen), None)
            if following is None:
                order.append(path.pop()[0])
            else:
                seen.add(following)
                path.append((following, iter(edges.get(following, ()))))
    return order


def components(needs: Mapping[Node, Sequence[Node]]) -> list[list[Node]]:
    """The strongly connected components, each after those that it needs."""
    users: dict[Node, list[Node]] = {node: [] for node in needs}
    for node, needed in needs.items():
        for each in needed:
            users.setdefault(each, []).append(node)
    seen: set[Node] = set()
    return [found for node in reversed(postorder(users, users, set())) if (found := postorder([node], needs, seen))]
