"""Sample calls that create, convert, rearrange, index and inspect tensors."""

from collections.abc import Iterator

import numpy
import torch

from tools.operator_table.catalogue import function, on_input
from tools.operator_table.entries import Overload
from tools.operator_table.samples import (
    ANY,
    COMPLEX,
    CUBE,
    FLAG,
    IMAGE,
    INDEX_VECTOR,
    INDICES,
    MASK,
    MATRIX,
    NUMBER,
    OMIT,
    SCALAR,
    SWITCH,
    VECTOR,
    Example,
    Operand,
    Split,
)  # fmt: skip

SHAPE = (4, 4)


def overloads() -> Iterator[Overload]:
    for family in (_factories, _fills, _conversions, _views, _copies, _indexing, _queries):
        yield from family()


def _factories() -> Iterator[Overload]:
    yield from function("torch.zeros ones empty rand randn", size=SHAPE, variadic="size")
    yield from function(
        "torch.Tensor FloatTensor DoubleTensor LongTensor IntTensor BoolTensor ByteTensor",
        size=SHAPE,
        variadic="size",
    )
    yield from function("full", size=SHAPE, fill_value=1.0)
    yield from function("eye", n=4, m=[OMIT, 4])
    yield from function("arange range", start=0, end=4, step=[OMIT, 2])
    yield from function("linspace", start=0, end=1, steps=4)
    yield from function("logspace", start=0, end=1, steps=4, base=OMIT)
    yield from function("randint", low=0, high=4, size=SHAPE)
    yield from function("randperm", n=4)
    yield from function("tril_indices triu_indices", row=4, col=4, offset=OMIT)
    yield from function(
        "bartlett_window blackman_window hamming_window hann_window kaiser_window",
        window_length=4,
        periodic=OMIT,
    )
    yield from function("torch.tensor", data=[ANY, 1.0])
    yield from function("scalar_tensor", s=1.0)
    yield from function("from_numpy", arrays=(numpy.ones(SHAPE),), variadic="arrays")
    yield from on_input("zeros_like ones_like empty_like rand_like randn_like")
    yield from on_input("full_like", fill_value=1.0)
    yield from on_input("randint_like", low=0, high=4)
    yield from on_input("Tensor.new new_zeros new_ones new_empty", size=SHAPE, variadic="size")
    yield from on_input("new_full", size=SHAPE, fill_value=1.0)
    yield from on_input("new_tensor", data=(1.0, 2.0))
    yield from on_input("torch.bernoulli Tensor.bernoulli poisson")
    yield from on_input("multinomial", input=MATRIX, num_samples=2, replacement=FLAG)
    yield from function("torch.normal", mean=[ANY, 0.0], std=[ANY, 1.0], size=OMIT)


def _fills() -> Iterator[Overload]:
    yield from on_input("zero")
    yield from on_input("fill", value=[1.0, SCALAR])
    yield from on_input("fill_diagonal", input=MATRIX, fill_value=1.0, wrap=OMIT)
    yield from on_input("Tensor.copy_", other=[ANY, 1.0], non_blocking=OMIT)
    yield from on_input("Tensor.normal_ log_normal", mean=[OMIT, 1.0], std=[OMIT, 1.0])
    yield from on_input("Tensor.uniform_ Tensor.random_", bounds=[(), (0, 2)], variadic="bounds")
    yield from on_input("Tensor.bernoulli_", p=[0.5, ANY])
    yield from on_input("Tensor.resize_", size=(2, 2), variadic="size")
    yield from on_input("geometric", p=0.5)
    yield from on_input("exponential", lambd=[OMIT, 1.0])
    yield from on_input("cauchy", median=[OMIT, 0.0], sigma=[OMIT, 1.0])


def _conversions() -> Iterator[Overload]:
    floats = [ANY, Operand(dtype=torch.float64)]
    yield from on_input("Tensor.long Tensor.int Tensor.short Tensor.char Tensor.byte Tensor.bool")
    yield from on_input(
        "Tensor.float Tensor.double Tensor.half Tensor.bfloat16 Tensor.cfloat Tensor.cdouble",
        input=floats,
        returns="cast",
    )
    yield from on_input("Tensor.cpu", arguments=(), variadic="arguments", returns="cast")
    yield from on_input(
        "Tensor.to",
        arguments=[("cpu",), (torch.float64,)],
        copy=SWITCH,
        variadic="arguments",
        keyword_only="copy",
    )
    yield from on_input(
        "Tensor.type", input=floats, dtype=Split(OMIT, Example("<given>", torch.float32))
    )
    yield from on_input("type_as", input=floats, other=ANY)
    yield from function(
        "as_tensor", data=Split(ANY, NUMBER), dtype=[OMIT, torch.float64], keyword_only="dtype"
    )
    yield from on_input("clone torch.detach Tensor.detach")
    yield from on_input("contiguous", memory_format=Split(OMIT), keyword_only="memory_format")
    yield from on_input("conj conj_physical resolve_conj resolve_neg real", input=[ANY, COMPLEX])
    yield from on_input("imag view_as_real", input=COMPLEX)
    yield from on_input("view_as_complex", input=Operand(shape=(4, 4, 2)))


def _views() -> Iterator[Overload]:
    yield from on_input("Tensor.view", size=[(-1,), (4, -1)], variadic="size")
    yield from on_input("Tensor.reshape", shape=[(-1,), (4, -1)], variadic="shape")
    yield from on_input("torch.reshape", shape=[(-1,), (4, -1)])
    yield from on_input("view_as reshape_as", input=MATRIX, other=[Operand(shape=(16,)), MATRIX])
    yield from on_input("flatten", start_dim=[OMIT, 1], end_dim=OMIT)
    yield from on_input("ravel")
    yield from on_input("unflatten", dim=1, sizes=(2, 2))
    yield from on_input("squeeze", input=Operand(shape=(4, 1, 4)), dim=[OMIT, 1])
    yield from on_input("unsqueeze", dim=[0, -1])
    yield from on_input("Tensor.expand", size=(2, 4, 4, 4, 4), variadic="size")
    yield from on_input("expand_as", other=IMAGE)
    yield from on_input("broadcast_to", size=(2, 4, 4, 4, 4))
    yield from on_input("Tensor.T Tensor.mT Tensor.H Tensor.mH adjoint t")
    yield from on_input("transpose swapdims", dim0=0, dim1=1)
    yield from on_input("swapaxes", axis0=0, axis1=1)
    yield from on_input("movedim moveaxis", source=0, destination=1)
    yield from on_input("Tensor.permute", input=CUBE, dims=(2, 0, 1), variadic="dims")
    yield from on_input("torch.permute", input=CUBE, dims=(2, 0, 1))
    yield from on_input("narrow", dim=1, start=1, length=2)
    yield from on_input("select", dim=1, index=1)
    yield from on_input("diagonal", offset=[OMIT, 1], dim1=OMIT, dim2=OMIT)
    yield from function("linalg.diagonal", A=ANY)
    yield from on_input("Tensor.unfold", dimension=1, size=2, step=1)
    yield from on_input("as_strided", size=(2, 2), stride=(1, 2), storage_offset=OMIT)
    yield from function(
        "atleast_1d atleast_2d atleast_3d", tensors=[(ANY,), (ANY, ANY)], variadic="tensors"
    )
    yield from on_input("chunk", chunks=2, dim=[OMIT, 1])
    yield from on_input("unbind", dim=[OMIT, 1])
    yield from on_input("Tensor.split", split_size=[2, (1, 3)], dim=[OMIT, 1])
    yield from function(
        "torch.split", tensor=ANY, split_size_or_sections=[2, (1, 3)], dim=[OMIT, 1]
    )
    yield from on_input("split_with_sizes", split_sizes=(1, 3), dim=[OMIT, 1])
    yield from on_input("tensor_split", sections=2, dim=[OMIT, 1])
    yield from on_input("hsplit vsplit dsplit", input=CUBE, sections=2)
    yield from function("broadcast_tensors", tensors=(VECTOR, VECTOR), variadic="tensors")
    # Its results are expanded, so nothing can write to them.
    yield from function("meshgrid", tensors=(VECTOR, VECTOR), variadic="tensors", returns="tensors")


def _copies() -> Iterator[Overload]:
    yield from function("cat concat concatenate stack", tensors=(ANY, ANY), dim=[OMIT, 1])
    yield from function("hstack vstack dstack column_stack row_stack", tensors=(ANY, ANY))
    yield from function("block_diag cartesian_prod", tensors=(VECTOR, VECTOR), variadic="tensors")
    yield from on_input("combinations", input=VECTOR, r=[OMIT, 3], with_replacement=OMIT)
    yield from on_input("Tensor.repeat", repeats=(2, 1, 1, 2), variadic="repeats")
    yield from on_input("Tensor.tile", dims=(2, 2), variadic="dims")
    yield from on_input("torch.tile", dims=(2, 2))
    yield from on_input("repeat_interleave", repeats=[2, INDEX_VECTOR], dim=[1, OMIT])
    yield from on_input("Tensor.flip", dims=(0, 1), variadic="dims")
    yield from on_input("torch.flip", dims=(0, 1))
    yield from on_input("fliplr flipud")
    yield from on_input("roll", shifts=1, dims=[OMIT, 1])
    yield from on_input("rot90", k=[OMIT, 2], dims=OMIT)
    yield from on_input("tril triu", diagonal=[OMIT, 1])
    yield from on_input("diag", input=[VECTOR, MATRIX], diagonal=[OMIT, 1])
    yield from on_input("diagflat", offset=[OMIT, 1])
    yield from on_input("diag_embed", offset=[OMIT, 1], dim1=OMIT, dim2=OMIT)
    yield from on_input("narrow_copy", dim=1, start=1, length=2)
    yield from on_input("constant_pad_nd", pad=(1, 1), value=[OMIT, 1.0])
    yield from on_input("Tensor.sum_to_size", size=(1, 4), variadic="size")


def _indexing() -> Iterator[Overload]:
    yield from on_input("gather", dim=1, index=INDICES)
    yield from on_input("take", index=INDICES)
    yield from on_input("take_along_dim", indices=INDICES, dim=[1, OMIT])
    yield from on_input("index_select", dim=[0, 1], index=INDEX_VECTOR)
    yield from on_input("masked_select", mask=MASK)
    yield from on_input("masked_fill", mask=MASK, value=[0.0, SCALAR])
    yield from on_input("masked_scatter", mask=MASK, source=ANY)
    yield from on_input("index_fill", dim=1, index=INDEX_VECTOR, value=[0.0, SCALAR])
    yield from on_input("index_add index_copy", dim=1, index=INDEX_VECTOR, source=ANY)
    yield from on_input(
        "index_reduce", dim=1, index=INDEX_VECTOR, source=ANY, reduce=["mean", "prod", "amax"]
    )
    yield from on_input("index_put", indices=(INDEX_VECTOR,), values=ANY, accumulate=FLAG)
    yield from on_input("put", index=INDEX_VECTOR, source=VECTOR, accumulate=FLAG)
    yield from on_input("scatter", dim=1, index=INDICES, src=[ANY, 1.0])
    yield from on_input("scatter_add", dim=1, index=INDICES, src=ANY)
    yield from on_input(
        "scatter_reduce", dim=1, index=INDICES, src=ANY, reduce=["sum", "prod", "mean", "amax"]
    )
    yield from on_input("select_scatter", input=CUBE, src=MATRIX, dim=1, index=0)
    yield from on_input("slice_scatter", src=ANY, dim=[OMIT, 1], start=OMIT, end=OMIT, step=OMIT)
    yield from on_input(
        "diagonal_scatter", input=MATRIX, src=VECTOR, offset=OMIT, dim1=OMIT, dim2=OMIT
    )
    yield from on_input("argwhere")
    yield from on_input("nonzero", as_tuple=SWITCH, keyword_only="as_tuple")
    yield from on_input(
        "torch.unique",
        input=INDICES,
        sorted=OMIT,
        return_inverse=SWITCH,
        return_counts=SWITCH,
        dim=OMIT,
    )
    yield from on_input(
        "Tensor.unique unique_consecutive",
        input=INDICES,
        return_inverse=SWITCH,
        return_counts=SWITCH,
        dim=OMIT,
    )


def _queries() -> Iterator[Overload]:
    yield from on_input("Tensor.item __float__ __int__ __bool__", input=SCALAR)
    yield from on_input(
        """numel nelement dim ndimension element_size data_ptr storage_offset get_device
        is_complex is_contiguous is_floating_point __len__ Tensor.ndim Tensor.is_cuda
        Tensor.shape Tensor.dtype Tensor.device tolist Tensor.numpy"""
    )
    yield from on_input("Tensor.size Tensor.stride", dim=Split(OMIT, Example("<given>", 0)))
