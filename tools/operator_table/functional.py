"""Sample calls of torch.nn.functional."""

from collections.abc import Iterator

import torch

from tools.operator_table.catalogue import function, on_input
from tools.operator_table.entries import Overload
from tools.operator_table.samples import (
    ANY,
    CUBE,
    FLAG,
    IMAGE,
    INDEX_MATRIX,
    INDEX_VECTOR,
    INDICES,
    LENGTHS,
    MATRIX,
    OMIT,
    SIGNS,
    SWITCH,
    VECTOR,
    VOLUME,
    Operand,
    Split,
)  # fmt: skip

BATCHES = {1: CUBE, 2: IMAGE, 3: VOLUME}
OPTIONAL_VECTOR = [VECTOR, OMIT]
REDUCTION = Split("mean", "sum", "none")
INTERPOLATION = Split(
    "nearest", "nearest-exact", "linear", "bilinear", "bicubic", "trilinear", "area"
)
# Group norm's backward segfaults on channels-last input that does not require grad.
GROUPED = Operand(may_be_channels_last=False)
# Adaptive pooling to a size of one is a mean, which saves nothing.
POOLED_SIZE = Split(*range(1, 9))
LABEL_SMOOTHING = Split(0.0, 0.1)
CLASS_TARGETS = [INDEX_VECTOR, INDEX_MATRIX, Operand(3, values="indices", dtype=torch.int64)]


def overloads() -> Iterator[Overload]:
    for family in (_activations, _weighted, _pools, _resampling, _losses):
        yield from family()


def _activations() -> Iterator[Overload]:
    yield from on_input(
        """F.relu F.relu6 F.elu F.selu F.celu F.leaky_relu F.hardtanh F.hardsigmoid F.hardswish
        F.silu F.mish F.dropout F.dropout1d F.dropout2d F.dropout3d""",
        inplace=SWITCH,
    )
    yield from on_input("F.rrelu", training=[False, True], inplace=SWITCH)
    yield from on_input("F.alpha_dropout F.feature_alpha_dropout", training=SWITCH, inplace=SWITCH)
    yield from on_input("torch.dropout torch.dropout_", p=0.5, train=Split(True))
    yield from on_input("F.threshold", threshold=0.5, value=0.0, inplace=SWITCH)
    yield from on_input("F.threshold_", threshold=0.5, value=0.0)
    yield from on_input(
        "F.relu_ F.selu_ F.gelu F.logsigmoid F.sigmoid F.tanh F.softsign F.tanhshrink"
    )
    yield from on_input("F.elu_ F.celu_", alpha=[OMIT, 2.0])
    yield from on_input("F.leaky_relu_", negative_slope=[OMIT, 0.2])
    yield from on_input("F.hardtanh_", min_val=[OMIT, 0.0], max_val=[OMIT, 2.0])
    yield from on_input("F.rrelu_", lower=OMIT, upper=OMIT, training=FLAG)
    yield from on_input("F.softplus", beta=[OMIT, 2], threshold=[OMIT, 10])
    yield from on_input("F.hardshrink F.softshrink", lambd=[OMIT, 0.3])
    yield from on_input("F.prelu prelu", weight=[VECTOR, Operand(shape=(1,))])
    yield from on_input("F.softmax F.log_softmax F.softmin F.glu", dim=[1, -1])
    yield from function("F.gumbel_softmax", logits=ANY, hard=SWITCH)
    yield from on_input("F.normalize", p=[OMIT, 1], dim=[OMIT, -1])


def _weighted() -> Iterator[Overload]:
    yield from on_input("F.linear", weight=MATRIX, bias=OPTIONAL_VECTOR)
    yield from function("F.bilinear", input1=ANY, input2=ANY, weight=CUBE, bias=OPTIONAL_VECTOR)
    for axes, batch in BATCHES.items():
        yield from on_input(
            f"F.conv{axes}d conv{axes}d",
            input=batch, weight=batch, bias=OPTIONAL_VECTOR, stride=[OMIT, 2], padding=[OMIT, 1],
            dilation=OMIT, groups=OMIT,
        )  # fmt: skip
        yield from on_input(
            f"F.conv_transpose{axes}d conv_transpose{axes}d",
            input=batch, weight=batch, bias=OPTIONAL_VECTOR, stride=[OMIT, 2], padding=[OMIT, 1],
            output_padding=OMIT, groups=OMIT, dilation=OMIT,
        )  # fmt: skip
    yield from on_input("F.embedding", input=INDICES, weight=MATRIX, padding_idx=[OMIT, 0])
    yield from on_input(
        "F.embedding_bag", input=INDEX_MATRIX, weight=MATRIX, mode=["mean", "sum", "max"]
    )
    yield from on_input("F.one_hot", input=INDICES, num_classes=[OMIT, 4])
    yield from on_input(
        "F.batch_norm",
        running_mean=VECTOR, running_var=VECTOR, weight=OPTIONAL_VECTOR, bias=OPTIONAL_VECTOR,
        training=[False, True],
    )  # fmt: skip
    yield from on_input("F.instance_norm", weight=OPTIONAL_VECTOR, bias=OPTIONAL_VECTOR)
    yield from on_input(
        "F.group_norm", input=GROUPED, num_groups=2, weight=OPTIONAL_VECTOR, bias=OPTIONAL_VECTOR
    )
    yield from on_input(
        "F.layer_norm torch.layer_norm",
        normalized_shape=(4,), weight=OPTIONAL_VECTOR, bias=OPTIONAL_VECTOR, eps=OMIT,
    )  # fmt: skip
    yield from on_input(
        "F.rms_norm torch.rms_norm", normalized_shape=(4,), weight=OPTIONAL_VECTOR, eps=OMIT
    )
    yield from on_input("F.local_response_norm", size=2)
    yield from function(
        "F.scaled_dot_product_attention",
        query=ANY, key=ANY, value=ANY, attn_mask=[OMIT, MATRIX], dropout_p=[OMIT, 0.5],
        is_causal=FLAG,
    )  # fmt: skip
    yield from function(
        "F.multi_head_attention_forward",
        query=CUBE, key=CUBE, value=CUBE, embed_dim_to_check=4, num_heads=2,
        in_proj_weight=Operand(shape=(12, 4)), in_proj_bias=[Operand(shape=(12,)), None],
        bias_k=None, bias_v=None, add_zero_attn=False, dropout_p=[0.0, 0.5],
        out_proj_weight=MATRIX, out_proj_bias=[VECTOR, None], need_weights=[True, False],
        use_separate_proj_weight=Split(OMIT),  # with it, in_proj_weight is not read
    )  # fmt: skip


def _pools() -> Iterator[Overload]:
    for axes, batch in BATCHES.items():
        yield from on_input(
            f"F.avg_pool{axes}d",
            input=batch, kernel_size=2, stride=[OMIT, 1], padding=[OMIT, 1], ceil_mode=OMIT,
            count_include_pad=OMIT,
        )  # fmt: skip
        yield from on_input(
            f"F.max_pool{axes}d",
            input=batch, kernel_size=2, stride=[OMIT, 1], padding=[OMIT, 1], dilation=OMIT,
            ceil_mode=OMIT, return_indices=SWITCH,
        )  # fmt: skip
        yield from on_input(
            f"torch.max_pool{axes}d",
            input=batch, kernel_size=2, stride=[OMIT, 1], padding=[OMIT, 1], dilation=OMIT,
            ceil_mode=OMIT,
        )  # fmt: skip
        yield from on_input(f"F.max_pool{axes}d_with_indices", input=batch, kernel_size=2)
        yield from on_input(f"F.adaptive_max_pool{axes}d_with_indices", input=batch, output_size=2)
        yield from on_input(f"F.lp_pool{axes}d", input=batch, norm_type=2, kernel_size=2)
        yield from on_input(f"F.adaptive_avg_pool{axes}d", input=batch, output_size=POOLED_SIZE)
        yield from on_input(
            f"F.adaptive_max_pool{axes}d", input=batch, output_size=[2, 1], return_indices=SWITCH
        )
        positions = Operand(axes + 2, values="indices", dtype=torch.int64)
        yield from on_input(f"F.max_unpool{axes}d", input=batch, indices=positions, kernel_size=2)
        if axes > 1:
            yield from on_input(
                f"F.fractional_max_pool{axes}d",
                input=batch, kernel_size=2, output_size=2, output_ratio=OMIT, return_indices=SWITCH,
            )  # fmt: skip


def _resampling() -> Iterator[Overload]:
    yield from on_input(
        "F.pad",
        pad=[(1, 1), (1, 1, 1, 1)],
        mode=Split("constant", "reflect", "replicate", "circular"),
    )
    yield from on_input(
        "F.interpolate F.upsample", input=[CUBE, IMAGE, VOLUME], size=[6, 1], mode=INTERPOLATION
    )
    yield from on_input("F.upsample_nearest F.upsample_bilinear", input=IMAGE, size=6)
    yield from on_input(
        "F.grid_sample",
        input=IMAGE, grid=Operand(shape=(4, 4, 4, 2)), mode=["bilinear", "nearest", "bicubic"],
    )  # fmt: skip
    yield from function("F.affine_grid", theta=Operand(shape=(4, 2, 3)), size=(4, 4, 4, 4))
    yield from on_input("F.pixel_shuffle pixel_shuffle", input=IMAGE, upscale_factor=2)
    yield from on_input("F.pixel_unshuffle pixel_unshuffle", input=IMAGE, downscale_factor=2)
    yield from on_input("F.channel_shuffle channel_shuffle", input=IMAGE, groups=2)
    yield from on_input("F.unfold", input=IMAGE, kernel_size=2)
    yield from on_input("F.fold", input=CUBE, output_size=3, kernel_size=2)


def _losses() -> Iterator[Overload]:
    yield from on_input(
        """F.l1_loss F.mse_loss F.smooth_l1_loss F.huber_loss F.soft_margin_loss
        F.hinge_embedding_loss F.multilabel_soft_margin_loss""",
        target=ANY,
        reduction=REDUCTION,
    )
    weight = [OMIT, VECTOR]
    yield from on_input("F.binary_cross_entropy", target=ANY, weight=weight, reduction=REDUCTION)
    yield from on_input(
        "F.binary_cross_entropy_with_logits",
        target=ANY, weight=weight, pos_weight=weight, reduction=REDUCTION,
    )  # fmt: skip
    yield from on_input("F.nll_loss", target=CLASS_TARGETS, weight=weight, reduction=REDUCTION)
    yield from on_input(
        "F.cross_entropy",
        target=[*CLASS_TARGETS, ANY], weight=weight, label_smoothing=LABEL_SMOOTHING,
        reduction=REDUCTION,
    )  # fmt: skip
    yield from on_input(
        "F.linear_cross_entropy", input=MATRIX, linear_weight=MATRIX, target=INDEX_VECTOR
    )
    yield from on_input(
        "F.kl_div", target=ANY, reduction=["mean", "batchmean", "none"], log_target=SWITCH
    )
    yield from on_input("F.poisson_nll_loss", target=ANY, log_input=SWITCH, reduction=REDUCTION)
    yield from on_input("F.gaussian_nll_loss", target=ANY, var=ANY, reduction=REDUCTION)
    yield from on_input("F.multi_margin_loss", input=MATRIX, target=INDEX_VECTOR, weight=weight)
    yield from on_input("F.multilabel_margin_loss", input=MATRIX, target=INDEX_MATRIX)
    yield from function(
        "F.margin_ranking_loss", input1=VECTOR, input2=VECTOR, target=SIGNS, reduction=REDUCTION
    )
    yield from function(
        "F.cosine_embedding_loss", input1=MATRIX, input2=MATRIX, target=SIGNS, reduction=REDUCTION
    )
    yield from function(
        "F.triplet_margin_loss F.triplet_margin_with_distance_loss",
        anchor=MATRIX, positive=MATRIX, negative=MATRIX, reduction=REDUCTION,
    )  # fmt: skip
    yield from function(
        "F.ctc_loss",
        log_probs=CUBE, targets=INDEX_MATRIX, input_lengths=LENGTHS, target_lengths=LENGTHS,
        reduction=REDUCTION,
    )  # fmt: skip
    yield from function(
        "F.cosine_similarity cosine_similarity", x1=ANY, x2=ANY, dim=[OMIT, -1], eps=OMIT
    )
    yield from function(
        "F.pairwise_distance pairwise_distance", x1=ANY, x2=ANY, p=[OMIT, 1], eps=OMIT, keepdim=FLAG
    )
    yield from on_input("F.pdist pdist", input=MATRIX, p=[OMIT, 1])
