"""Which of a program's configurations are worth telling apart."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator

from torchlint.project.configs.shipped import MOST_CONFIGURATIONS, Shipped

_NAME = re.compile(r"[A-Za-z_][\w.-]*")
_CLASS = re.compile(r"([\w.]+\.)?[A-Z]\w*")
# The keys that lead to a value, and as much of that value as can decide which code runs.
Trait = tuple[tuple[object, ...], object]


def selected(
    configurations: list[Shipped], in_code: Callable[..., Collection[str]]
) -> tuple[list[Shipped], int]:
    """The first and the most different others, and how many that differ are left out.

    `in_code` gives those of some words that the project's code holds.
    """
    distinct = _distinct(
        {index: frozenset(_traits(each.document)) for index, each in enumerate(configurations)}
    )
    if len(distinct) > MOST_CONFIGURATIONS:
        words = {_word(trait) for traits in distinct.values() for trait in traits} - {""}
        known = {"", *in_code(*sorted(words))}
        distinct = _distinct(
            {
                index: frozenset(trait for trait in traits if _word(trait) in known)
                for index, traits in distinct.items()
            }
        )
    holders = Counter(keys for traits in distinct.values() for keys in {keys for keys, _ in traits})

    def novelty(index: int) -> int:
        """A new value for a key that most of them have is likelier to be read than a rare key."""
        return sum(_weight(trait) * holders[trait[0]] ** 2 for trait in distinct[index] - seen)

    chosen, seen = [0], set(distinct.pop(0))
    while distinct and len(chosen) < MOST_CONFIGURATIONS:
        chosen.append(max(distinct, key=novelty))
        seen |= distinct.pop(chosen[-1])
    return [configurations[index] for index in sorted(chosen)], len(distinct)


def size_class(number: float) -> float:
    """Code tells none, one and several apart. Other differences are seldom more than sizes."""
    return number if number in (-1, 0, 1) else 2


def _distinct(traits: dict[int, frozenset[Trait]]) -> dict[int, frozenset[Trait]]:
    first = {each: index for index, each in reversed(traits.items())}
    return {index: traits[index] for index in sorted(first.values())}


def _traits(value: object, keys: tuple[object, ...] = ()) -> Iterator[Trait]:
    if type(value) is dict:
        for key, part in value.items():
            yield from _traits(part, (*keys, key))
    elif type(value) is list:
        for part in value:
            yield from _traits(part, keys)
    elif value is None or type(value) is bool or (type(value) is str and _NAME.fullmatch(value)):
        yield keys, value
    elif isinstance(value, int | float):
        yield keys, size_class(value)


def _word(trait: Trait) -> str:
    return re.split(r"[.-]", trait[1])[-1] if type(trait[1]) is str else ""


def _weight(trait: Trait) -> int:
    value = trait[1]
    if type(value) is str:
        return 16 if _CLASS.fullmatch(value) else 8
    return 4 if type(value) is bool else 1
