"""TL1: in-place operations and graph lifetime."""

from torchlint.rules.graphs import (
    graph_cut,
    graph_from_init,
    graph_to_numpy,
    inference_tensor,
    leaf_modified,
    saved_tensor_modified,
    second_backward,
    view_modified,
    weights_changed,
)

RULES = (
    saved_tensor_modified.check,
    graph_from_init.check,
    weights_changed.check,
    second_backward.check,
    leaf_modified.check,
    view_modified.check,
    graph_cut.check,
    graph_to_numpy.check,
    inference_tensor.check,
)
