"""Sample calls of elementwise operators, reductions, linear algebra and Fourier transforms."""

from collections.abc import Iterator

import torch

from tools.operator_table.catalogue import function, on_input
from tools.operator_table.entries import Overload
from tools.operator_table.samples import (
    ANY,
    COMPLEX,
    CUBE,
    DEFINITE,
    FLAG,
    INDEX_VECTOR,
    INDICES,
    MASK,
    MATRIX,
    NUMBER,
    OMIT,
    VECTOR,
    Example,
    Operand,
    Split,
)  # fmt: skip

TENSOR_OR_NUMBER = Split(ANY, NUMBER)
AXIS = [1, -1]
OPTIONAL_AXIS = [OMIT, 1, -1]
SOME_AXIS = Example("<given>", 1)


def overloads() -> Iterator[Overload]:
    for family in (_unary, _binary, _reductions, _products, _decompositions, _transforms):
        yield from family()


def _unary() -> Iterator[Overload]:
    yield from on_input(
        """abs absolute acos acosh angle arccos arccosh arcsin arcsinh arctan arctanh asin asinh
        atan atanh ceil cos cosh deg2rad digamma erf erfc erfinv exp exp2 expm1 fix floor frac
        frexp i0 lgamma log log10 log1p log2 neg negative positive rad2deg reciprocal relu round
        rsqrt selu sgn sigmoid sign sin sinc sinh sqrt square tan tanh trunc
        isfinite isinf isnan isneginf isposinf isreal logical_not signbit __abs__ __neg__ __pos__"""
    )
    special = """bessel_j0 bessel_j1 bessel_y0 bessel_y1 digamma entr erf erfc erfcx erfinv
        exp2 expit expm1 gammaln i0 i0e i1 i1e log1p log_ndtr modified_bessel_i0 modified_bessel_i1
        modified_bessel_k0 modified_bessel_k1 ndtr ndtri psi round sinc"""
    yield from on_input(" ".join(f"special.{name}" for name in special.split()))
    yield from on_input("bitwise_not __invert__", input=MASK)
    yield from on_input("logit special.logit", eps=[OMIT, 1e-6])
    yield from on_input("nan_to_num", nan=[OMIT, 0.0], posinf=OMIT, neginf=OMIT)
    yield from on_input("mvlgamma special.multigammaln", p=1)
    yield from on_input("celu", alpha=[OMIT, 2.0])
    yield from on_input("hardshrink", lambd=[OMIT, 0.3])
    yield from on_input("threshold", threshold=0.5, value=0.0)
    yield from function("torch.polygamma special.polygamma", n=1, input=ANY)
    yield from on_input("Tensor.polygamma Tensor.polygamma_", n=1)
    yield from on_input("clamp clip", min=Split(NUMBER, ANY, OMIT), max=Split(NUMBER, ANY, OMIT))
    yield from on_input("clamp_min", min=TENSOR_OR_NUMBER)
    yield from on_input("clamp_max", max=TENSOR_OR_NUMBER)


def _binary() -> Iterator[Overload]:
    yield from on_input(
        """add sub subtract rsub mul multiply true_divide floor_divide fmod remainder copysign xlogy
        special.xlogy special.xlog1py special.zeta
        eq ne ge gt le lt greater greater_equal less less_equal not_equal
        __add__ __radd__ __iadd__ __sub__ __rsub__ __isub__ __mul__ __rmul__ __imul__
        __truediv__ __rtruediv__ __itruediv__ __floordiv__ __rfloordiv__ __ifloordiv__
        __mod__ __rmod__ __imod__ __pow__ __rpow__ __ipow__
        __eq__ __ne__ __ge__ __gt__ __le__ __lt__""",
        other=TENSOR_OR_NUMBER,
    )
    yield from on_input(
        "div divide",
        other=TENSOR_OR_NUMBER,
        rounding_mode=Split(None, "floor", "trunc"),
        keyword_only="rounding_mode",
    )
    yield from on_input(
        """atan2 arctan2 fmax fmin hypot igamma igammac ldexp logaddexp logaddexp2 maximum minimum
        nextafter special.gammainc special.gammaincc logical_and logical_or logical_xor equal""",
        other=ANY,
    )
    yield from on_input("isclose allclose", other=ANY, rtol=OMIT, atol=OMIT, equal_nan=OMIT)
    yield from on_input(
        """bitwise_and bitwise_or bitwise_xor bitwise_left_shift bitwise_right_shift
        __and__ __rand__ __iand__ __or__ __ror__ __ior__ __xor__ __rxor__ __ixor__
        __lshift__ __rlshift__ __ilshift__ __rshift__ __rrshift__ __irshift__""",
        input=INDICES,
        other=[INDICES, 1],
    )
    yield from on_input("gcd lcm", input=INDICES, other=INDICES)
    yield from on_input("heaviside", values=ANY)
    yield from on_input("torch.pow", input=[ANY, 2], exponent=TENSOR_OR_NUMBER)
    yield from on_input("Tensor.pow Tensor.pow_", exponent=TENSOR_OR_NUMBER)
    # It computes in float64, so what it saves depends on the operands' dtype.
    yield from on_input("float_power", input=[ANY, Operand(dtype=torch.float64)], exponent=[ANY, 2])
    yield from on_input("lerp", end=ANY, weight=TENSOR_OR_NUMBER)
    yield from on_input("addcmul addcdiv", tensor1=ANY, tensor2=ANY)
    yield from function("torch.complex", real=ANY, imag=ANY)
    yield from function("torch.polar", abs=ANY, angle=ANY)
    yield from function(
        "torch.where", condition=MASK, input=Split(OMIT), other=Split(OMIT), returns="tensors"
    )
    yield from function("torch.where", condition=MASK, input=[ANY, 0.0], other=[ANY, 0.0])
    yield from on_input("Tensor.where", condition=MASK, other=[ANY, 0])


def _reductions() -> Iterator[Overload]:
    yield from on_input(
        "sum nansum mean nanmean amax amin argmax argmin all any", dim=OPTIONAL_AXIS, keepdim=FLAG
    )
    yield from on_input("aminmax", dim=OPTIONAL_AXIS, keyword_only="dim")
    yield from on_input("prod", dim=OPTIONAL_AXIS, keepdim=FLAG)
    # `axis` is another spelling of `dim`, so a call without `dim` may still return indices.
    yield from on_input("max min median nanmedian", axis=Split(SOME_AXIS), keyword_only="axis")
    yield from on_input("median nanmedian", dim=Split(OMIT, SOME_AXIS), keepdim=FLAG)
    yield from on_input("max min", dim=Split(NUMBER), keepdim=FLAG)
    yield from on_input("max min", other=Split(ANY))
    yield from on_input("max min", dim=Split(SOME_AXIS), keyword_only="dim")
    yield from on_input("max min", dim=Split(OMIT), other=Split(OMIT), keyword_only="other")
    yield from on_input("logsumexp special.logsumexp", dim=AXIS, keepdim=FLAG)
    yield from on_input(
        "std var std_mean var_mean", dim=OPTIONAL_AXIS, unbiased=[OMIT, False], keepdim=FLAG
    )
    yield from on_input("count_nonzero", dim=OPTIONAL_AXIS)
    yield from on_input("mode", dim=OPTIONAL_AXIS, keepdim=FLAG)
    yield from on_input("kthvalue", k=2, dim=OPTIONAL_AXIS, keepdim=FLAG)
    yield from on_input("topk", k=2, dim=OPTIONAL_AXIS, largest=[OMIT, False], sorted=OMIT)
    yield from on_input("sort argsort", dim=OPTIONAL_AXIS, descending=FLAG)
    yield from on_input("msort")
    yield from on_input("quantile nanquantile", q=[0.5, VECTOR], dim=OPTIONAL_AXIS, keepdim=FLAG)
    yield from on_input("cumsum cumprod cummax cummin logcumsumexp", dim=AXIS)
    yield from on_input(
        "softmax log_softmax special.softmax", dim=AXIS, dtype=[OMIT, torch.float32]
    )
    yield from on_input("special.log_softmax", dim=AXIS)
    yield from on_input("norm", p=Split("fro", 2, 1, 3, "nuc"), dim=[OMIT, 1, (0, 1)], keepdim=FLAG)
    yield from function(
        "linalg.vector_norm", x=ANY, ord=[OMIT, 1, torch.inf], dim=OPTIONAL_AXIS, keepdim=FLAG
    )
    yield from on_input(
        "linalg.norm", ord=Split(None, "fro", "nuc", 1, 2), dim=[OMIT, 1, (0, 1)], keepdim=FLAG
    )
    yield from on_input("linalg.matrix_norm", ord=Split("fro", "nuc", 1, 2), dim=OMIT, keepdim=FLAG)
    yield from on_input("dist", other=ANY, p=[OMIT, 1])
    yield from on_input("renorm", p=2, dim=0, maxnorm=1.0)
    yield from on_input("diff", n=[OMIT, 2], dim=AXIS, prepend=[OMIT, ANY], append=[OMIT, ANY])
    yield from on_input("gradient", returns="tensors")
    yield from function("trapezoid trapz cumulative_trapezoid", y=ANY, x=[OMIT, ANY])
    yield from on_input("cov corrcoef trace", input=MATRIX)
    yield from on_input("histc", bins=[OMIT, 4], min=OMIT, max=OMIT)
    yield from on_input("bincount", input=INDEX_VECTOR, weights=[OMIT, VECTOR], minlength=OMIT)
    yield from on_input("bucketize", boundaries=VECTOR)
    yield from function("searchsorted", sorted_sequence=VECTOR, input=ANY)
    yield from function("isin", elements=ANY, test_elements=VECTOR)


def _products() -> Iterator[Overload]:
    # Broadcasting one batch against another copies it; that case is left out, since it would
    # hide what every other product saves.
    yield from on_input("matmul linalg.matmul __matmul__ __rmatmul__", other=[ANY, MATRIX, VECTOR])
    yield from on_input("mm", input=MATRIX, mat2=MATRIX)
    yield from on_input("bmm", input=CUBE, mat2=CUBE)
    yield from on_input("mv", input=MATRIX, vec=VECTOR)
    yield from on_input("dot", input=VECTOR, tensor=VECTOR)
    yield from on_input("vdot", input=VECTOR, other=VECTOR)
    yield from on_input("outer ger", input=VECTOR, vec2=VECTOR)
    yield from on_input("inner kron", other=ANY)
    yield from on_input("cross", input=Operand(shape=(4, 3)), other=Operand(shape=(4, 3)), dim=1)
    yield from on_input("linalg.cross", input=Operand(shape=(4, 3)), other=Operand(shape=(4, 3)))
    yield from function("linalg.vecdot", x=ANY, y=ANY)
    yield from on_input("addmm", input=MATRIX, mat1=MATRIX, mat2=MATRIX)
    yield from on_input("addmv", input=VECTOR, mat=MATRIX, vec=VECTOR)
    yield from on_input("addr", input=MATRIX, vec1=VECTOR, vec2=VECTOR)
    yield from on_input("addbmm", input=MATRIX, batch1=CUBE, batch2=CUBE)
    yield from on_input("baddbmm", input=CUBE, batch1=CUBE, batch2=CUBE)
    yield from function("tensordot", a=ANY, b=ANY, dims=[1, 2, ((0,), (1,)), ((1,), (1,))])
    yield from function("linalg.multi_dot", tensors=[(MATRIX, MATRIX), (MATRIX,) * 3])
    yield from function("chain_matmul", matrices=(MATRIX,) * 3, variadic="matrices")
    # From 26 rows on, it goes through a matrix product.
    points = [ANY, Operand(shape=(30, 4))]
    yield from function("cdist", x1=points, x2=points, p=Split(2.0, 1.0))
    # Whether einsum copies an operand depends on the equation, so only plain products save.
    for left, right, equations in (
        (MATRIX, MATRIX, "ij,jk->ik ik,kj->ij ij,kj->ik ij,ij->i bi,bj->bij nc,ck->nk nc,nc->n"),
        (CUBE, CUBE, "bij,bjk->bik bik,bkj->bij bid,bjd->bij bij,bjd->bid bqd,bkd->bqk"),
        (Operand(4), Operand(4), "bhid,bhjd->bhij bhij,bhjd->bhid bhqd,bhkd->bhqk bhqk,bhkd->bhqd"),
    ):
        for equation in equations.split():
            yield from function("einsum", equation=Split(equation), left=left, right=right)
    yield from function(
        "einsum", equation="...ij,...jk->...ik", operands=(ANY, ANY), variadic="operands"
    )


def _decompositions() -> Iterator[Overload]:
    yield from on_input("det logdet slogdet inverse matrix_exp", input=DEFINITE)
    yield from on_input("pinverse", input=DEFINITE, rcond=OMIT)
    yield from on_input("matrix_power linalg.matrix_power", input=DEFINITE, n=[2, 3, -1])
    yield from on_input("cholesky cholesky_inverse", input=DEFINITE, upper=FLAG)
    yield from on_input("cholesky_solve", input2=DEFINITE, upper=FLAG)
    yield from on_input(
        "triangular_solve", A=DEFINITE, upper=OMIT, transpose=OMIT, unitriangular=OMIT
    )
    yield from on_input("qr", input=DEFINITE, some=OMIT)
    yield from on_input("svd", input=DEFINITE, some=[OMIT, False], compute_uv=OMIT)
    yield from function(
        """linalg.det linalg.slogdet linalg.inv linalg.inv_ex linalg.svdvals linalg.lu
        linalg.lu_factor linalg.lu_factor_ex""",
        A=DEFINITE,
    )
    yield from on_input(
        """linalg.cholesky linalg.cholesky_ex linalg.eig linalg.eigvals linalg.matrix_exp
        linalg.matrix_rank linalg.pinv""",
        input=DEFINITE,
    )
    yield from on_input("linalg.eigh linalg.eigvalsh", input=DEFINITE, UPLO=[OMIT, "U"])
    yield from on_input("linalg.cond", input=DEFINITE, p=[OMIT, "fro"])
    yield from function("linalg.qr", A=DEFINITE, mode=[OMIT, "complete"])
    yield from function("linalg.svd", A=DEFINITE, full_matrices=[OMIT, False])
    yield from function("linalg.solve linalg.solve_ex", A=DEFINITE, B=[ANY, VECTOR])
    yield from on_input(
        "linalg.solve_triangular", input=DEFINITE, B=ANY, upper=[True, False], keyword_only="upper"
    )
    yield from on_input("linalg.lstsq", input=DEFINITE, b=ANY, rcond=OMIT)
    yield from on_input("linalg.householder_product", input=MATRIX, tau=VECTOR)
    yield from on_input("linalg.tensorinv", input=Operand(2, values="definite"), ind=1)
    yield from on_input("linalg.tensorsolve", input=Operand(2, values="definite"), other=VECTOR)
    yield from function("linalg.vander", x=VECTOR)
    yield from function("vander", x=VECTOR, N=OMIT, increasing=FLAG)
    pivots = Operand(1, values="ones", dtype=torch.int32)
    yield from function("linalg.lu_solve", LU=MATRIX, pivots=pivots, B=MATRIX)
    yield from on_input("lu_solve", input=MATRIX, LU_data=MATRIX, LU_pivots=pivots)
    yield from function("lu_unpack", LU_data=MATRIX, LU_pivots=pivots)
    yield from on_input("orgqr", input=MATRIX, input2=VECTOR)
    yield from on_input(
        "ormqr", input=MATRIX, input2=VECTOR, input3=MATRIX, left=OMIT, transpose=FLAG
    )


def _transforms() -> Iterator[Overload]:
    for prefix in ("", "i", "r", "ir", "h", "ih"):
        signal = ANY if prefix in ("r", "ih") else [ANY, COMPLEX]
        norm = [OMIT, "ortho"]
        yield from on_input(f"fft.{prefix}fft", input=signal, n=[OMIT, 6], dim=OMIT, norm=norm)
        yield from on_input(
            f"fft.{prefix}fft2 fft.{prefix}fftn",
            input=signal,
            s=[OMIT, (6, 6)],
            dim=OMIT,
            norm=norm,
        )
    yield from on_input("fft.fftshift fft.ifftshift", dim=OPTIONAL_AXIS)
    yield from function("fft.fftfreq fft.rfftfreq", n=4, d=OMIT)
    yield from on_input(
        "stft",
        input=MATRIX,
        n_fft=4,
        window=[OMIT, VECTOR],
        center=[OMIT, False],
        return_complex=True,
    )
    spectrogram = Operand(shape=(2, 3, 4), dtype=torch.complex64)
    yield from on_input(
        "istft", input=spectrogram, n_fft=4, hop_length=1, win_length=4, window=[VECTOR, OMIT]
    )
