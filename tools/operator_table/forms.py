"""Reduces the observations of many samples to a few forms that hold for all of them."""

import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

from tools.operator_table.placements import probe_typing
from tools.operator_table.probe import ARRANGEMENTS, Observation, Rejected, Subject, observe
from tools.operator_table.samples import Sample, recipes
from torchlint.knowledge.operators import Constant, Form, Kind, Returns, Save, Typing, in_common

When: TypeAlias = Mapping[str, tuple[Constant, ...]]

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Trial:
    sample: Sample
    observations: tuple[Observation, ...]
    accepts_strided: bool
    subject: Subject


def run_trials(
    name: str, samples: Iterable[Sample], prepare: Callable[[Sample], Subject]
) -> list[Trial]:
    """Probe the samples that torch accepts; not every rank suits every operator."""
    trials = []
    reason = None
    for sample in samples:
        observations = []
        try:
            subject = prepare(sample)
            for arrangement in ARRANGEMENTS:
                observations.append(observe(subject, sample, arrangement))
        except Rejected as error:
            reason = str(error).partition("\n")[0]
            log.info("%s rejects a sample of rank %d: %s", name, sample.rank, reason)
        if observations:
            complete = len(observations) == len(ARRANGEMENTS)
            trials.append(Trial(sample, tuple(filter(None, observations)), complete, subject))
    if not trials:
        raise ValueError(f"{name} rejects every sample: {reason}")
    return trials


def derive_forms(
    trials: Sequence[Trial],
    parameters: tuple[str, ...],
    weights: tuple[str, ...] = (),
    returns: Kind | None = None,
) -> tuple[Form, ...]:
    """One form for each behaviour that a split reveals, then what all have in common."""
    given = [item for trial in trials for item in trial.sample.arguments.items()]
    tensors = dict.fromkeys(name for name, value in given if recipes(value))
    in_order = dict.fromkeys([*(name.lstrip("*") for name in parameters), *tensors])
    operands = tuple(name for name in in_order if name in tensors) + weights
    numbers = {name for name, value in given if isinstance(value, int | float)}

    def summarize(group: Sequence[Trial]) -> Form:
        seen = [observation for trial in group for observation in trial.observations]
        kind = returns or _common_kind(seen)
        backward = [one for one in seen if one.differentiable]
        differentiable = tuple(n for n in operands if any(n in one.differentiable for one in seen))
        mutates = tuple(
            n for n in operands if {n in one.mutates for one in seen if n in one.present} == {True}
        )
        return Form(
            parameters=parameters,
            operands=operands,
            scalars=tuple(name for name in operands if name in numbers),
            differentiable=differentiable,
            saves=_common_saves(seen, (*operands, *_result_paths(kind)), differentiable),
            mutates=mutates,
            returns=kind,
            fields=seen[0].fields if isinstance(kind, tuple) else (),
            layout=_layout(seen, all(trial.accepts_strided for trial in group)),
            single_use=bool(backward) and all(one.single_use for one in backward),
            when={},
        )

    groups: dict[tuple[Constant, ...], list[Trial]] = {}
    for trial in trials:
        groups.setdefault(tuple(trial.sample.when.values()), []).append(trial)
    choices = {
        name: tuple(dict.fromkeys(trial.sample.when[name] for trial in trials))
        for name in trials[0].sample.when
    }
    forms = [
        replace(summarize(group), when={name: (v,) for name, v in group[0].sample.when.items()})
        for group in groups.values()
    ]
    common = summarize(trials)
    if all((form.returns, form.mutates) == (common.returns, common.mutates) for form in forms):
        # A split with one value selects an overload, so it binds the common form too.
        overload = {name: values for name, values in choices.items() if len(values) == 1}
        special = [form for form in forms if _says_more(form, common)]
        forms = [*_join(special, choices), replace(common, when=overload)]
    else:
        forms = _join(forms, choices)
    typings = [(group[0].sample.when, _typing(group)) for group in groups.values()]
    return tuple(
        replace(form, typing=in_common([typing for when, typing in typings if _covers(form, when)]))
        for form in forms
    )


def _covers(form: Form, when: Mapping[str, Constant]) -> bool:
    return all(when[name] in values for name, values in form.when.items())


def _typing(group: Sequence[Trial]) -> Typing:
    seen = [one for trial in group for one in trial.observations]
    return replace(
        probe_typing([(trial.subject, trial.sample) for trial in group]),
        keeps_strides=all(one.keeps_strides for one in seen) and any(one.strided for one in seen),
    )


def _says_more(form: Form, common: Form) -> bool:
    def facts(of: Form) -> set[object]:
        saves = {(s.tensor, name, s.only_contiguous) for s in of.saves for name in s.needed_by}
        return {*saves, *of.differentiable, ("layout", of.layout), ("single_use", of.single_use)}

    return not facts(form) <= facts(common)


def _join(forms: list[Form], choices: When) -> list[Form]:
    """Merge forms that differ only in the value of one argument."""
    for name, values in choices.items():
        if len(values) == 1:
            continue
        merged: dict[str, tuple[Form, list[Constant]]] = {}
        for form in forms:
            rest = replace(form, when={key: v for key, v in form.when.items() if key != name})
            merged.setdefault(repr(rest), (rest, []))[1].extend(form.when[name])
        forms = [
            rest if len(held) == len(values) else replace(rest, when={**rest.when, name: (*held,)})
            for rest, held in merged.values()
        ]
    return forms


def _common_saves(
    seen: Sequence[Observation], tensors: Iterable[str], differentiable: tuple[str, ...]
) -> tuple[Save, ...]:
    saves = []
    for tensor in tensors:
        needed_by: dict[bool, list[str]] = {False: [], True: []}
        for operand in differentiable:
            relevant = [o for o in seen if tensor in o.present and operand in o.differentiable]
            exceptions = [one for one in relevant if (tensor, operand) not in one.saves]
            if relevant and all(tensor in one.strided for one in exceptions):
                needed_by[bool(exceptions)].append(operand)
        saves += [Save(tensor, tuple(names), only) for only, names in needed_by.items() if names]
    return tuple(saves)


def _result_paths(returns: Returns, path: str = "result") -> list[str]:
    if isinstance(returns, tuple):
        return [p for i, item in enumerate(returns) for p in _result_paths(item, f"{path}.{i}")]
    return [] if returns == "other" else [path]


def _common_kind(seen: Sequence[Observation]) -> Returns:
    if_contiguous = {one.returns for one in seen if one.arrangement == "contiguous"}
    kinds = {one.returns for one in seen}
    if if_contiguous <= {"same", "view"} and "new" in kinds:
        return "reshaped"
    return _unify(kinds)


def _unify(kinds: set[Returns]) -> Returns:
    if len(kinds) == 1:
        return next(iter(kinds))
    tuples = [kind for kind in kinds if isinstance(kind, tuple)]
    if len(tuples) == len(kinds) and len(set(map(len, tuples))) == 1:
        return tuple(_unify(set(items)) for items in zip(*tuples, strict=True))
    if kinds == {"same", "view"}:
        return "view"
    if kinds == {"same", "new"}:
        return "cast"
    return "new" if kinds == {"new", "constant"} else "other"


def _layout(
    seen: Sequence[Observation], accepts_strided: bool
) -> Literal["contiguous", "preserved", "strided"]:
    if not all(one.contiguous for one in seen if one.arrangement == "contiguous"):
        return "strided"
    # An alias is as strided as its operand, even where every sample was too small to show it.
    aliases = any(one.returns in ("same", "view") for one in seen if one.strided)
    if accepts_strided and not aliases and all(one.contiguous for one in seen):
        return "contiguous"
    return "preserved"
