"""What is noted before and after each operation, checkpoint and backward."""

import threading
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from typing import Any, ParamSpec, TypeVar

import torch
from torch import Tensor
from torch._C import DisableTorchFunction, _is_tracing
from torch._C._autograd import _get_sequence_nr as next_node_number
from torch.utils._pytree import tree_flatten
from torch.utils.checkpoint import CheckpointError

from torchlint.trace.backwards import SECOND_TIME, Backward, Freeing, explain_second_backward
from torchlint.trace.callers import call
from torchlint.trace.checks.check import Call
from torchlint.trace.findings import Finding
from torchlint.trace.graph import mark_freed, survey
from torchlint.trace.ledger import SEGMENT, STAMP, Ledger, Stamp, node_of, tensors_in, version_of
from torchlint.trace.lost_gradients import Derivation, LostGradients, lost_gradient
from torchlint.trace.modified import MODIFIED, explain_modified
from torchlint.trace.plan import Plan
from torchlint.trace.refused_writes import explain_refused_write
from torchlint.trace.reporter import Reporter
from torchlint.trace.segments import Kind, Pass, Segment
from torchlint.trace.stacks import Spot, Stack, capture, running_layer
from torchlint.trace.summary import CHECKPOINTS
from torchlint.trace.watch import Watch, is_in_backward

# pytest leaves these frames out of a traceback.
__tracebackhide__ = True

P = ParamSpec("P")
T = TypeVar("T")

# Reading values makes a GPU wait, so each line's checkpoints are compared only at first.
SEGMENTS_SAMPLED = 100
EXPLAINED = "_torchlint_explained"
SPELLINGS = {"__setitem__": "x[...] = ...", "__getitem__": "x[...]"}


class _Thread(threading.local):
    current: Pass | None = None
    derivation: Derivation | None = None
    last_recomputed: Segment | None = None


class Observer:
    def __init__(self, reporter: Reporter, codes: Collection[str], plan: Plan | None) -> None:
        self.ledger = Ledger()
        self.watch = Watch(self.ledger, reporter, codes, plan, self.quietly)
        self._reporter = reporter
        self._thread = _Thread()
        self._lost = LostGradients()
        self._segments: Counter[Spot | None] = Counter()

    def quietly(self, note: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T | None:
        """All of the tracer's own work goes through here, unseen and unable to fail."""
        try:
            with DisableTorchFunction():
                return note(*args, **kwargs)
        except Exception as error:
            self._reporter.apologise(error)
            return None

    def operation(
        self,
        name: str,
        run: Callable[..., T],
        args: Any,
        kwargs: dict[str, Any],
        caller: Callable[..., Any] = call,
    ) -> T:
        # `torch.jit.trace` would record each look at a shape.
        before = None if _is_tracing() else self.quietly(self._before, name, args, kwargs)
        try:
            result: T = caller(run, args, kwargs)
        except RuntimeError as error:
            if before:
                self.quietly(self._refused, error, name, before[0], kwargs)
            raise
        if before:
            self.quietly(self._after, name, args, kwargs, result, *before)
        return result

    def _before(
        self, name: str, args: Any, kwargs: dict[str, Any]
    ) -> tuple[list[Tensor], list[int], int]:
        tensors = tensors_in((*args, *kwargs.values()) if kwargs else args)
        if (current := self._thread.current) and current.segment.is_sampled:
            current.before(name, tensors, args, kwargs)
        return tensors, [version_of(tensor) for tensor in tensors], next_node_number()

    def _after(
        self,
        name: str,
        args: Any,
        kwargs: dict[str, Any],
        result: object,
        tensors: list[Tensor],
        versions: list[int],
        first_node: int,
    ) -> None:
        written = [t for t, old in zip(tensors, versions, strict=True) if version_of(t) != old]
        results = tensors_in(result if isinstance(result, tuple) else (result,))
        if written:
            given = set(map(id, results))
            results += [tensor for tensor in written if id(tensor) not in given]
        if not results:
            return
        current, with_grad = self._thread.current, torch.is_grad_enabled()
        if current and current.segment.is_sampled:
            current.after(name, results)
        if self._thread.derivation:
            self._thread.derivation.follow(name, tensors, results)
        if with_grad and self._lost.values:
            self._lost.follow(name, tensors, results)
        if with_grad or written or results[0]._is_view():
            self._note(name, kwargs, tensors, results, written, first_node)
        facts = tensors, results, bool(written), with_grad, current is not None
        self.watch.tell("operation", Call(name, args, kwargs, *facts))

    def _note(
        self,
        name: str,
        kwargs: dict[str, Any],
        tensors: list[Tensor],
        results: list[Tensor],
        written: list[Tensor],
        first_node: int,
    ) -> None:
        current, stack, spelling = self._thread.current, capture(), SPELLINGS.get(name, name)
        for tensor in written:
            self.ledger.note_write(tensor, spelling, stack, self._layer(kwargs))
        if next_node_number() == first_node:
            self._note_origins(name, results, stack)
            return
        # A write to a view hides its node inside one that belongs to the view's base.
        bases = [tensor._base for tensor in written if tensor._base is not None]
        held = self.ledger.held(tensors) if bases else ()
        is_hooked = current and current.segment.kind is Kind.NON_REENTRANT
        checkpoint = current.segment if current and is_hooked else None
        stamp = Stamp(spelling, stack, first_node, held, checkpoint)
        for tensor in results + bases:
            if (node := node_of(tensor)) is not None:
                node.metadata.setdefault(STAMP, stamp)

    def _note_origins(self, name: str, results: list[Tensor], stack: Stack) -> None:
        for tensor in results:
            if node_of(tensor) is None and (record := self.ledger.record(tensor)):
                if tensor._is_view() and not torch.is_grad_enabled():
                    record.viewed_without_grad = stack
                elif record.origin is None or name == "requires_grad_":
                    record.origin = stack

    def _layer(self, kwargs: dict[str, Any]) -> Stack | None:
        layer = running_layer() if kwargs.get("inplace") else None
        return None if layer is None else self.ledger.layers.get(layer)

    def _refused(
        self, error: RuntimeError, name: str, tensors: list[Tensor], kwargs: dict[str, Any]
    ) -> None:
        self.watch.tell("raised", error, tensors)
        if "out" in kwargs:
            tensors = tensors_in([kwargs["out"]])
        stack, text = capture(), str(error)
        facts = SPELLINGS.get(name, name), tensors, stack, self._layer(kwargs)
        if not hasattr(error, EXPLAINED):
            segment = self._recomputed()
            finding = explain_refused_write(text, *facts, segment, self.ledger)
            if segment and finding:
                segment.is_reported = True
            self._explain(error, finding)

    def _recomputed(self) -> Segment | None:
        current = self._thread.current
        is_reentrant = current and current.segment.kind is not Kind.NON_REENTRANT
        return current.segment if current and is_reentrant and current.is_recomputation else None

    def _explain(self, error: RuntimeError, finding: Finding | None) -> None:
        if finding:
            # It may pass through further operations and backwards on its way out.
            setattr(error, EXPLAINED, True)
            self._reporter.report(finding)

    def backward(self, run: Callable[[], T], outputs: Any, keeps_graph: bool, targets: Any) -> T:
        """`targets` are the leaves that it accumulates into, or None for all."""
        backward = self.quietly(self._before_backward, outputs, targets)
        self.watch.stop_if_over()
        try:
            result = run()
        except RuntimeError as error:
            if backward and not hasattr(error, EXPLAINED):
                self.quietly(self._backward_failed, error, backward)
            raise
        if backward and not keeps_graph:
            self.quietly(mark_freed, backward.nodes, Freeing(backward.stack, backward.checkpoint))
        if backward:
            self.quietly(self.watch.after_backward, backward)
        return result

    def compilers_backward(self, run: Callable[[], T]) -> T:
        try:
            return run()
        except RuntimeError as error:
            if MODIFIED.search(str(error)):
                message = "an in-place operation changes a tensor that backward needs"
                self.quietly(self._explain, error, Finding("TL101", message, capture()))
            raise

    def _before_backward(self, outputs: Any, targets: Any) -> Backward:
        losses = tensors_in(outputs)
        for cut in self._lost.newly_reaching(losses):
            self._reporter.report(lost_gradient(cut, self.ledger))
        edges = [output.node for output in outputs if not isinstance(output, Tensor)]
        roots = [*map(node_of, losses), *edges]
        nodes, leaves = survey(roots)
        if targets is not None:
            chosen = set(map(id, targets))
            leaves = [leaf for leaf in leaves if id(leaf) in chosen]
        backward = Backward(roots, capture(), self._recomputed(), nodes, leaves, is_in_backward())
        self.quietly(self.watch.before_backward, backward)
        return backward

    def _backward_failed(self, error: RuntimeError, backward: Backward) -> None:
        text, segment = str(error), self._thread.last_recomputed
        if modified := MODIFIED.search(text):
            self._explain(error, explain_modified(modified, backward, self.ledger))
        elif SECOND_TIME in text:
            self._explain(error, explain_second_backward(backward))
        elif isinstance(error, CheckpointError) and "recomput" in text.lower() and segment:
            self._explain(error, None if segment.is_reported else segment.other_tensors())

    def segment(self, kind: Kind, args: Any) -> Segment | None:
        if not torch.is_grad_enabled():
            return None
        stack = capture()
        if stack.is_compiled:
            return None
        self.watch.looked_at(CHECKPOINTS)
        self._segments[stack.line] += 1
        tensors = [arg for arg in args if isinstance(arg, Tensor)]
        nested = tree_flatten([arg for arg in args if not isinstance(arg, Tensor)])[0]
        has_nested = any(isinstance(item, Tensor) and item.requires_grad for item in nested)
        is_sampled = self._segments[stack.line] <= SEGMENTS_SAMPLED
        return Segment(kind, stack, self.ledger.held(tensors), has_nested, is_sampled)

    @contextmanager
    def running(self, segment: Segment, is_recomputation: bool) -> Iterator[None]:
        outer = self._thread.current
        current = self._thread.current = Pass(segment, self.ledger, is_recomputation)
        try:
            yield
        finally:
            self._thread.current = outer
            if is_recomputation:
                self._thread.last_recomputed = segment
                if not segment.is_reported and (finding := self.quietly(current.difference)):
                    segment.is_reported = True
                    self.quietly(self._reporter.report, finding)

    def function_forward(self, segment: Segment, run: Callable[[], T], args: Any) -> T:
        """Run the forward of a custom Function that may call its argument again in backward."""
        outer = self._thread.derivation
        is_checked = segment.kind is Kind.REENTRANT and segment.is_sampled
        derivation = self._thread.derivation = Derivation(self.ledger) if is_checked else None
        try:
            with self.running(segment, is_recomputation=False):
                outputs = run()
        finally:
            self._thread.derivation = outer
        self.quietly(self._note_outputs, segment, args, outputs, derivation)
        return outputs

    def _note_outputs(
        self, segment: Segment, args: Any, outputs: Any, derivation: Derivation | None
    ) -> None:
        for node in map(node_of, tensors_in(outputs if type(outputs) is tuple else [outputs])):
            if node is not None:
                node.metadata.setdefault(SEGMENT, segment)
        if derivation:
            inputs = [arg for arg in args if isinstance(arg, Tensor)]
            self._lost.note_outputs(segment.stack, inputs, outputs, derivation)
