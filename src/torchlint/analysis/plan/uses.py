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

    def ways_to(self, names: set[str], module: nodes.Module) -> set[str]:
        """The names, and all by which another file gets to them: tables, and what uses either."""
        decorators = set[str]().union(
            *(nodes.names_in(*node.decorators) for node in self.mentions if node.name in names)
        )
        registries = set[str]().union(
            *(used for node, used in self.mentions.items() if node.name in decorators)
        )
        found = set(names)
        for statement in module.body:
            if type(statement) is nodes.Assign and statement.value:
                targets = {node.name for node in statement.targets if type(node) is nodes.Name}
                is_table = not names.isdisjoint(nodes.names_in(statement.value))
                found |= targets if is_table else targets & registries
        return found | {node.name for node in self.leading_to(found)}

    def outermost(self, definitions: list[Definition]) -> list[Definition]:
        """Those that none of the others mentions."""
        used = set[str]().union(*(self.mentions[node] for node in definitions))
        return [node for node in definitions if node.name not in used]

    def distinct(self, definitions: list[Definition]) -> list[Definition]:
        """One of each group that mentions the same names, as builders that differ in sizes do."""
        return list({frozenset(self.mentions[node]): node for node in definitions}.values())
