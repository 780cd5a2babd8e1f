"""Which definitions of a file lead to which, judged by the names that they mention."""

from collections.abc import Iterable

from torchlint.ir import nodes

Definition = nodes.Class | nodes.Function


class Uses:
    def __init__(self, definitions: Iterable[Definition]) -> None:
        self.mentions = {node: nodes.names_in(node) - {node.name} for node in definitions}

    def leading_to(self, names: set[str]) -> list[Definition]:
        """The definitions that mention one of the names, or a definition that does, by name."""
        wanted, found = set(names), []
        while more := [n for n, used in self.mentions.items() if n not in found and used & wanted]:
            found += more
            wanted.update(node.name for node in more)
        return sorted(found, key=lambda node: node.name)

    def outermost(self, definitions: list[Definition]) -> list[Definition]:
        """The definitions that none of the others mentions."""
        used = set[str]().union(*(self.mentions[node] for node in definitions))
        return [node for node in definitions if node.name not in used]

    def distinct(self, definitions: list[Definition]) -> list[Definition]:
        """One of each group that mentions the same names, as builders that differ in sizes do."""
        return list({frozenset(self.mentions[node]): node for node in definitions}.values())
