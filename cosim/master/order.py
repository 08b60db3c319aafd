"""Orders the exchange of values so that each output is read after the inputs that it depends on are set."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from cosim.fmu.description import Variable
from cosim.master.graph import components, postorder
from cosim.system.names import Key, Names, Port
from cosim.system.wiring import Link

_Node = tuple[str, Key]
"""("get", variable), ("set", variable), or ("all", (member, "")), which stands for all of a member's inputs."""


@dataclass(frozen=True)
class Transfer:
    """Gets or sets some variables of one member."""

    writing: bool
    keys: list[Key]


@dataclass(frozen=True)
class AlgebraicLoop:
    guessed: list[Key]
    """The outputs whose values the body uses before it reads them."""
    body: list[Transfer]


def direct_inputs(variable: Variable, initial: bool = False) -> frozenset[str] | None:
    """The inputs that reach a variable without delay; None means all."""
    if variable.causality == "input":
        return frozenset([variable.name])
    if variable.variability == "constant" or variable.causality in ("parameter", "structuralParameter"):
        return frozenset([variable.name])
    if variable.causality != "output" or variable.depends_on is None:
        return None
    if not initial:
        return variable.depends_on
    return None if variable.initially_depends_on is None else variable.depends_on | variable.initially_depends_on


def order_exchange(
    names: Names, links: Sequence[Link], wanted: Iterable[Key], initial: bool
) -> list[Transfer | AlgebraicLoop]:
    """Sets the links' targets and gets their sources and the `wanted` variables, in as few calls as it easily can."""
    needs = _dependencies(names, links, wanted, initial)
    # A value crosses one connection a level. Within a level come the inputs, then the outputs, then the loops.
    level_of: dict[_Node, int] = {}
    levels: defaultdict[int, list[list[_Node]]] = defaultdict(list)
    for group in components(needs):
        is_loop = len(group) > 1
        earlier = [each for node in group for each in needs[node] if each in level_of]
        level = max((level_of[each] + (each[0] == "get") for each in earlier), default=0)
        level_of.update(dict.fromkeys(group, level + is_loop))
        levels[level].append(group)

    position = {node: index for index, node in enumerate(needs)}
    actions: list[Transfer | AlgebraicLoop] = []
    unwritten: defaultdict[int, list[Key]] = defaultdict(list)

    def write(members: Iterable[int]) -> None:
        actions.extend(Transfer(True, unwritten.pop(member)) for member in members if member in unwritten)

    for level in sorted(levels):
        reads: defaultdict[int, list[Key]] = defaultdict(list)
        for kind, key in sorted((group[0] for group in levels[level] if len(group) == 1), key=position.__getitem__):
            if kind != "all":
                (reads if kind == "get" else unwritten)[key[0]].append(key)
        for member, keys in reads.items():
            if any(needs["get", key] for key in keys):
                write([member])
            actions.append(Transfer(False, keys))
        for group in levels[level]:
            if len(group) > 1:
                write([key[0] for _, key in group])
                actions.append(_tear(group, needs))
    write(list(unwritten))
    return actions


def _dependencies(
    names: Names, links: Sequence[Link], wanted: Iterable[Key], initial: bool
) -> dict[_Node, list[_Node]]:
    needs: dict[_Node, list[_Node]] = {}
    driven = {link.target.key for link in links}
    reads = dict.fromkeys(key for key in wanted if key not in driven)
    for link in links:
        target: _Node = "set", link.target.key
        if target not in needs:
            needs[target] = []
            needs.setdefault(("all", (link.target.member, "")), []).append(target)
        if isinstance(link.source, Port):
            needs[target].append(("get", link.source.key))
            reads[link.source.key] = None
    for key in reads:
        member, inputs = key[0], direct_inputs(names.variable(key), initial)
        every: _Node = "all", (member, "")
        if inputs is None:
            needs["get", key] = [every] if every in needs else []
            continue
        candidates: list[_Node] = [("set", (member, name)) for name in sorted(inputs)]
        # An FMU does not list the parameters that an output depends on.
        if names.variable(key).causality == "output":
            candidates += [node for node in needs.get(every, ()) if names.variable(node[1]).causality != "input"]
        needs["get", key] = [node for node in candidates if node in needs]
    return needs


def _tear(group: list[_Node], needs: dict[_Node, list[_Node]]) -> AlgebraicLoop:
    inside = set(group)
    edges = {node: [each for each in needs[node] if each in inside] for node in group}
    # Searching from output to output puts every backward edge on a connection, where a guess can stand in.
    inputs_of = {node: postorder(edges[node], edges, {each for each in group if each[0] == "get"}) for node in group}
    inputs_of = {
        node: [each for each in found if each[0] == "set"] for node, found in inputs_of.items() if node[0] == "get"
    }
    sources = {node: [source for each in inputs for source in edges[each]] for node, inputs in inputs_of.items()}
    guessed: dict[Key, None] = {}
    body: list[Transfer] = []
    done: set[_Node] = set()
    for output in postorder(sources, sources, set()):
        if inputs := [node for node in inputs_of[output] if node not in done]:
            guessed.update((source[1], None) for node in inputs for source in edges[node] if source not in done)
            body.append(Transfer(True, [key for _, key in inputs]))
        body.append(Transfer(False, [output[1]]))
        done.update((output, *inputs))
    return AlgebraicLoop(list(guessed), body)
