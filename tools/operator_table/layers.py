"""Sample constructions and calls of the layers and losses in torch.nn."""

from collections.abc import Iterator

import torch

from tools.operator_table.entries import LayerSamples
from tools.operator_table.functional import (
    BATCHES,
    CLASS_TARGETS,
    GROUPED,
    INTERPOLATION,
    LABEL_SMOOTHING,
    POOLED_SIZE,
    REDUCTION,
)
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
    Arguments,
    Operand,
    Split,
)  # fmt: skip

ON_OR_OFF = [True, False]


def layers() -> Iterator[LayerSamples]:
    for family in (_activations, _dense, _spatial, _recurrent, _attention, _losses):
        yield from family()


def _layers(
    names: str,
    forward: Operand | Arguments = ANY,
    /,
    *,
    replacing: str = "",
    **constructor: object,
) -> Iterator[LayerSamples]:
    arguments = {"input": forward} if isinstance(forward, Operand) else forward
    for name in names.split():
        yield LayerSamples(f"torch.nn.{name}", constructor, arguments, tuple(replacing.split()))


def _activations() -> Iterator[LayerSamples]:
    yield from _layers(
        """ReLU ReLU6 ELU SELU CELU LeakyReLU RReLU Hardtanh Hardsigmoid Hardswish SiLU Mish
        Dropout Dropout1d Dropout2d Dropout3d AlphaDropout FeatureAlphaDropout""",
        inplace=SWITCH,
    )
    yield from _layers("Threshold", threshold=0.5, value=0.0, inplace=SWITCH)
    yield from _layers(
        """GELU GLU Hardshrink Identity LogSigmoid Sigmoid Softmax2d Softplus Softshrink Softsign
        Tanh Tanhshrink Flatten"""
    )
    yield from _layers("Softmax LogSoftmax Softmin", dim=[1, -1])
    yield from _layers("PReLU", num_parameters=[1, 4])
    yield from _layers("Unflatten", dim=1, unflattened_size=(2, 2))


def _dense() -> Iterator[LayerSamples]:
    yield from _layers("Linear", in_features=4, out_features=4, bias=ON_OR_OFF)
    yield from _layers("LazyLinear", out_features=4, bias=ON_OR_OFF)
    yield from _layers(
        "Bilinear", {"input1": ANY, "input2": ANY}, in1_features=4, in2_features=4, out_features=4
    )
    yield from _layers(
        "Embedding", INDICES, num_embeddings=4, embedding_dim=4, padding_idx=[OMIT, 0]
    )
    yield from _layers(
        "EmbeddingBag", INDEX_MATRIX, num_embeddings=4, embedding_dim=4, mode=["mean", "sum", "max"]
    )
    yield from _layers(
        "LayerNorm", normalized_shape=4, elementwise_affine=ON_OR_OFF, bias=ON_OR_OFF
    )
    yield from _layers("RMSNorm", {"x": ANY}, normalized_shape=4, elementwise_affine=ON_OR_OFF)
    yield from _layers("GroupNorm", GROUPED, num_groups=2, num_channels=4, affine=ON_OR_OFF)
    yield from _layers("SyncBatchNorm", num_features=4, affine=ON_OR_OFF)
    yield from _layers("LocalResponseNorm", size=2)
    yield from _layers("CrossMapLRN2d", IMAGE, size=3)
    yield from _layers("CosineSimilarity PairwiseDistance", {"x1": ANY, "x2": ANY})


def _spatial() -> Iterator[LayerSamples]:
    for axes, batch in BATCHES.items():
        padding_mode = Split("zeros", "reflect", "replicate", "circular")
        for prefix, channels in (("", 4), ("Lazy", OMIT)):
            yield from _layers(
                f"{prefix}Conv{axes}d", batch,
                in_channels=channels, out_channels=4, kernel_size=[3, 1], padding=[1, 0],
                groups=[1, 4], bias=ON_OR_OFF, padding_mode=padding_mode,
            )  # fmt: skip
            yield from _layers(
                f"{prefix}ConvTranspose{axes}d", batch,
                in_channels=channels, out_channels=4, kernel_size=3, stride=[1, 2], bias=ON_OR_OFF,
            )  # fmt: skip
            yield from _layers(
                f"{prefix}BatchNorm{axes}d {prefix}InstanceNorm{axes}d",
                {"input": [batch, MATRIX] if axes == 1 else batch},
                num_features=channels, affine=ON_OR_OFF, track_running_stats=ON_OR_OFF,
            )  # fmt: skip
        yield from _layers(f"AvgPool{axes}d", batch, kernel_size=2, padding=[0, 1])
        yield from _layers(f"MaxPool{axes}d", batch, kernel_size=2, return_indices=SWITCH)
        yield from _layers(f"LPPool{axes}d", batch, norm_type=2, kernel_size=2)
        yield from _layers(f"AdaptiveAvgPool{axes}d", batch, output_size=POOLED_SIZE)
        yield from _layers(
            f"AdaptiveMaxPool{axes}d", batch, output_size=[2, 1], return_indices=SWITCH
        )
        positions = Operand(axes + 2, values="indices", dtype=torch.int64)
        yield from _layers(
            f"MaxUnpool{axes}d", {"input": batch, "indices": positions}, kernel_size=2
        )
        if axes > 1:
            yield from _layers(
                f"FractionalMaxPool{axes}d", batch,
                kernel_size=2, output_size=2, return_indices=SWITCH,
            )  # fmt: skip
        for mode in ("Zero", "Reflection", "Replication", "Circular"):
            yield from _layers(f"{mode}Pad{axes}d", batch, padding=1)
        yield from _layers(f"ConstantPad{axes}d", batch, padding=1, value=0.5)
    yield from _layers(
        "Upsample", {"input": [CUBE, IMAGE, VOLUME]}, size=[6, 1], mode=INTERPOLATION
    )
    yield from _layers("UpsamplingNearest2d UpsamplingBilinear2d", IMAGE, scale_factor=2)
    yield from _layers("PixelShuffle", IMAGE, upscale_factor=2)
    yield from _layers("PixelUnshuffle", IMAGE, downscale_factor=2)
    yield from _layers("ChannelShuffle", IMAGE, groups=2)
    yield from _layers("Unfold", IMAGE, kernel_size=2)
    yield from _layers("Fold", CUBE, output_size=3, kernel_size=2)


def _recurrent() -> Iterator[LayerSamples]:
    # A state fits one number of layers and directions; torch rejects the other samples.
    states = [Operand(shape=(count, 4, 4)) for count in (1, 2)]
    for name, hx in (("RNN", states), ("GRU", states), ("LSTM", [(h, h) for h in states])):
        yield from _layers(
            name, {"input": CUBE, "hx": [OMIT, *hx]},
            input_size=4, hidden_size=4, num_layers=[1, 2], bias=ON_OR_OFF,
            batch_first=SWITCH, bidirectional=SWITCH,
            proj_size=Split(0, 2) if name == "LSTM" else OMIT,
        )  # fmt: skip
    yield from _layers(
        "RNNCell GRUCell", {"input": MATRIX, "hx": [OMIT, MATRIX]},
        input_size=4, hidden_size=4, bias=ON_OR_OFF,
    )  # fmt: skip
    yield from _layers(
        "LSTMCell", {"input": MATRIX, "hx": [OMIT, (MATRIX, MATRIX)]},
        input_size=4, hidden_size=4, bias=ON_OR_OFF,
    )  # fmt: skip


def _attention() -> Iterator[LayerSamples]:
    yield from _layers(
        "MultiheadAttention",
        {
            "query": CUBE, "key": CUBE, "value": CUBE, "need_weights": ON_OR_OFF,
            "attn_mask": [OMIT, MATRIX], "key_padding_mask": [OMIT, MATRIX],
        },
        embed_dim=4, num_heads=2, dropout=[0.0, 0.5], batch_first=SWITCH, replacing="kdim vdim",
    )  # fmt: skip
    source: Arguments = {"src": CUBE}
    target: Arguments = {"tgt": CUBE, "memory": CUBE}
    for name, forward in (("Encoder", source), ("Decoder", target)):
        yield from _layers(
            f"Transformer{name}Layer", forward,
            d_model=4, nhead=2, dim_feedforward=4, batch_first=SWITCH, norm_first=SWITCH,
        )  # fmt: skip
    # Stacks list the weights of their first layer only.
    arrangements = [(False, False), (True, False), (True, True)]
    encoders, decoders = (
        [kind(4, 2, 4, batch_first=batch, norm_first=norm) for batch, norm in arrangements]
        for kind in (torch.nn.TransformerEncoderLayer, torch.nn.TransformerDecoderLayer)
    )
    yield from _layers(
        "TransformerEncoder",
        source,
        encoder_layer=encoders,
        num_layers=1,
        replacing="encoder_layer",
    )
    yield from _layers(
        "TransformerDecoder",
        target,
        decoder_layer=decoders,
        num_layers=1,
        replacing="decoder_layer",
    )
    yield from _layers(
        "Transformer", {"src": CUBE, "tgt": CUBE},
        d_model=4, nhead=2, num_encoder_layers=1, num_decoder_layers=1, dim_feedforward=4,
        batch_first=FLAG, norm_first=FLAG, replacing="custom_encoder custom_decoder",
    )  # fmt: skip


def _losses() -> Iterator[LayerSamples]:
    pair = {"input": ANY, "target": ANY}
    yield from _layers(
        """L1Loss MSELoss SmoothL1Loss HuberLoss SoftMarginLoss HingeEmbeddingLoss BCELoss
        BCEWithLogitsLoss MultiLabelSoftMarginLoss""",
        pair,
        reduction=REDUCTION,
    )
    yield from _layers(
        "KLDivLoss", pair, reduction=["mean", "batchmean", "none"], log_target=SWITCH
    )
    yield from _layers("GaussianNLLLoss", {**pair, "var": ANY}, reduction=REDUCTION)
    yield from _layers("PoissonNLLLoss", {"log_input": ANY, "target": ANY}, reduction=REDUCTION)
    yield from _layers(
        "NLLLoss NLLLoss2d", {"input": ANY, "target": CLASS_TARGETS}, reduction=REDUCTION
    )
    yield from _layers(
        "CrossEntropyLoss", {"input": ANY, "target": [*CLASS_TARGETS, ANY]},
        label_smoothing=LABEL_SMOOTHING, reduction=REDUCTION,
    )  # fmt: skip
    classified = {"input": MATRIX, "target": INDEX_VECTOR}
    yield from _layers("MultiMarginLoss", classified, reduction=REDUCTION)
    yield from _layers("LinearCrossEntropyLoss", classified, in_features=4, num_classes=4)
    yield from _layers(
        "AdaptiveLogSoftmaxWithLoss", {"input_": MATRIX, "target_": INDEX_VECTOR},
        in_features=4, n_classes=4, cutoffs=(2,),
    )  # fmt: skip
    yield from _layers(
        "MultiLabelMarginLoss", {"input": MATRIX, "target": INDEX_MATRIX}, reduction=REDUCTION
    )
    for name, operand in (("MarginRankingLoss", VECTOR), ("CosineEmbeddingLoss", MATRIX)):
        yield from _layers(
            name, {"input1": operand, "input2": operand, "target": SIGNS}, reduction=REDUCTION
        )
    yield from _layers(
        "TripletMarginLoss TripletMarginWithDistanceLoss",
        {"anchor": MATRIX, "positive": MATRIX, "negative": MATRIX},
        reduction=REDUCTION,
    )
    lengths = {"input_lengths": LENGTHS, "target_lengths": LENGTHS}
    yield from _layers(
        "CTCLoss", {"log_probs": CUBE, "targets": INDEX_MATRIX, **lengths}, reduction=REDUCTION
    )
