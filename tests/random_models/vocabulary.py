"""The source fragments that random models are made of.

Every tensor is a 4x4x4 cube unless a table says otherwise, so fragments compose without shape
inference. `{a}` is the main operand and `{b}` a second one. No table says what torch saves:
only running the model decides that.
"""

CUBE = (4, 4, 4)


def spellings(*names):
    """Each operator as a torch function and as a method."""
    return [form for name in names for form in (f"torch.{name}({{a}})", f"{{a}}.{name}()")]


def binary_spellings(*names):
    forms = ("torch.NAME({a}, {b})", "{a}.NAME({b})")
    return [form.replace("NAME", name) for name in names for form in forms]


TRAINABLE_LAYERS = [
    "nn.Linear(4, 4)",
    "nn.Linear(4, 4, bias=False)",
    "nn.Conv1d(4, 4, 1)",
    "nn.Conv1d(4, 4, kernel_size=3, padding=1)",
    "nn.Conv2d(4, 4, 3, padding=1)",
    "nn.ConvTranspose1d(4, 4, 3, padding=1)",
    "nn.BatchNorm1d(4)",
    "nn.LayerNorm(4)",
    "nn.GroupNorm(2, 4)",
    "nn.RMSNorm(4)",
    "nn.PReLU()",
]

ACTIVATION_CLASSES = [
    *("nn.ReLU", "nn.ReLU", "nn.ReLU", "nn.Sigmoid", "nn.Sigmoid", "nn.Tanh", "nn.Tanh"),
    *("nn.GELU", "nn.SiLU", "nn.ELU", "nn.SELU", "nn.CELU", "nn.Mish", "nn.LeakyReLU"),
    *("nn.ReLU6", "nn.Softplus", "nn.Softsign", "nn.Hardtanh", "nn.Hardswish", "nn.Hardsigmoid"),
    *("nn.LogSigmoid", "nn.Tanhshrink", "nn.Identity"),
]

STATELESS_LAYERS = [
    *(f"{name}()" for name in ACTIVATION_CLASSES),
    "nn.ReLU(inplace=False)",
    "nn.Softmax(dim=-1)",
    "nn.LogSoftmax(dim=1)",
    "nn.Softmin(dim=1)",
    "nn.Dropout(0.2)",
    "nn.MaxPool1d(3, stride=1, padding=1)",
    "nn.AvgPool1d(3, stride=1, padding=1)",
    "nn.InstanceNorm1d(4)",
]

# Constructor and call, for layers that take several tensors or return a tuple.
SEQUENCE_LAYERS = [
    ("nn.GRU(4, 4, batch_first=True)", "{layer}({a})[0]"),
    ("nn.LSTM(4, 4, batch_first=True)", "{layer}({a})[0]"),
    ("nn.MultiheadAttention(4, 2)", "{layer}({a}, {a}, {a})[0]"),
    ("nn.Bilinear(4, 4, 4)", "{layer}({a}, {a})"),
]

ELEMENTWISE = [
    *spellings("relu", "sigmoid", "tanh", "exp") * 3,
    *spellings("sin", "cos", "atan", "asinh", "sinh", "erf", "erfc", "expm1", "exp2", "abs"),
    *spellings("neg", "square", "sinc", "clone"),
    *(f"F.{name}({{a}})" for name in ("relu", "relu", "relu", "gelu", "silu", "elu", "selu")),
    *(f"F.{name}({{a}})" for name in ("mish", "softplus", "softsign", "logsigmoid", "relu6")),
    *(f"F.{name}({{a}})" for name in ("hardtanh", "hardswish", "hardsigmoid", "softshrink")),
    "F.leaky_relu({a}, 0.1)",
    "F.softmax({a}, dim=-1)",
    "F.log_softmax({a}, dim=-1)",
    "F.normalize({a}, dim=-1)",
    "F.dropout({a}, 0.2)",
    "torch.softmax({a}, -1)",
    "torch.special.expit({a})",
    "torch.sqrt({a}.abs() + 1)",
    "torch.rsqrt({a} * {a} + 1)",
    "torch.log({a}.abs() + 1)",
    "torch.log1p({a}.square())",
    "torch.clamp({a}, min=-0.5)",
    "torch.flip({a}, [0])",
    "torch.roll({a}, 1, 0)",
    "({a}.abs() + 1).reciprocal()",
    "{a}.softmax(dim=-1)",
    "{a}.clamp(-1, 1)",
    "{a}.pow(2)",
    "{a}.cumsum(-1)",
    "{a}.cumprod(-1)",
    "{a}.logcumsumexp(-1)",
    "{a}.sort(dim=-1).values",
    "{a}.masked_fill({a} < 0, 0.1)",
    "{a} ** 2",
    "{a} * 0.5",
    "2 * {a}",
    "{a} / 3",
    "{a} + 1",
    "1 - {a}",
    "-{a}",
    "1 / ({a}.abs() + 1)",
    "{a} - {a}.mean()",
]

CUBE_FUNCTIONS = [
    "F.layer_norm({a}, (4,))",
    "F.avg_pool1d({a}, 3, 1, 1)",
    "F.max_pool1d({a}, 3, 1, 1)",
    "F.pad({a}[..., 1:], (1, 0))",
    "F.interpolate({a}[..., :2], scale_factor=2)",
    "torch.tril({a})",
    "{a}[[1, 0, 3, 2]]",
    "{a}[:1].repeat(4, 1, 1)",
    "{a} / ({a}.norm(dim=-1, keepdim=True) + 1)",
    "{a} - {a}.amax(dim=-1, keepdim=True)",
]

REDUCTIONS = [
    *(f"{{a}}.{name}(dim=-1)" for name in ("sum", "mean", "std", "var", "norm", "prod", "amax")),
    "torch.logsumexp({a}, dim=1)",
    "torch.linalg.vector_norm({a}, dim=1)",
    "{a}.max(dim=1).values",
    "{a}.topk(2, dim=-1)[0]",
    "F.glu({a}, dim=-1)",
    "F.adaptive_avg_pool1d({a}, 2)",
]

BINARY = [
    *["{a} + {b}", "{a} - {b}", "{a} * {b}", "{a} * {b}", "{a} @ {b}"] * 3,
    *binary_spellings("add", "sub", "mul", "matmul", "bmm", "maximum", "minimum", "logaddexp"),
    "{a} / ({b}.abs() + 1)",
    "{a} * torch.sigmoid({b})",
    "torch.div({a}, {b}.exp())",
    "torch.atan2({a}, {b})",
    "torch.hypot({a}, {b})",
    "torch.lerp({a}, {b}, 0.3)",
    "torch.addcmul({a}, {a}, {b})",
    "torch.baddbmm({a}, {a}, {b})",
    "torch.where({a} > 0, {a}, {b})",
    'torch.einsum("bij,bjk->bik", {a}, {b})',
    "torch.cat([{a}[:2], {b}[2:]])",
    "torch.stack([{a}, {b}]).mean(0)",
    "F.linear({a}, {b}[0])",
    "F.conv1d({a}, {b}[..., :1])",
    'F.mse_loss({a}, {b}, reduction="none")',
    'F.smooth_l1_loss({a}, {b}, reduction="none")',
    "F.scaled_dot_product_attention({a}, {b}, {b})",
]

CUBE_VIEWS = [
    "{a}",
    "{a}",
    "{a}.detach()",
    "{a}.transpose(1, 2)",
    "torch.transpose({a}, 0, 1)",
    "{a}.permute(2, 0, 1)",
    "{a}.mT",
    "{a}.view_as({a})",
    "{a}.unsqueeze(0).squeeze(0)",
    "{a}[:]",
]

RESHAPED_VIEWS = [
    "{a}[0]",
    "{a}[:, 1]",
    "{a}[:, :2]",
    "{a}[..., 2:]",
    "{a}[:, ::2]",
    "{a}[:, None]",
    "{a}.narrow(1, 0, 2)",
    "{a}.select(2, 1)",
    "{a}.diagonal()",
    "{a}.view(4, -1)",
    "{a}.reshape(-1, 4)",
    "{a}.flatten(1)",
    "torch.flatten({a})",
    "{a}.unsqueeze(1)",
]

# Right-hand sides that keep their meaning only if a fix adds the parentheses they need.
SCALAR_OPERANDS = ["2", "0.5", "1 + 0.5", "3 - 1", "4 / 3", "2 if {a}.dim() > 1 else 3"]
TENSOR_OPERANDS = ["{b}", "{b}", "{b}", "{b} + 2", "1 - {b}", "{b} * 0.5", "{b}.abs() + 1"]
# In half precision these are wider than what they are written into.
TENSOR_OPERANDS += ["({b} > 0).float() + 1", "torch.full((4,), 1.5)"]
AUGMENTED_OPERATORS = ["+=", "+=", "+=", "-=", "*=", "*=", "/="]

ITEM_ASSIGNMENTS = [
    "{a}[0] = 0",
    "{a}[..., 0] = 1.0",
    "{a}[1:] = 0.5",
    "{a}[{a} < 0.1] = 0",
    "{a}[0] += 1",
    "{a}[..., :2] *= 2",
    "{a}[-1] = {a}[-1] + 1",
]
BINARY_ITEM_ASSIGNMENTS = ["{a}[:, 0] = {b}[:, 1]", "{a}[:2] += {b}[2:]"]

IN_PLACE_CALLS = [
    *(f"{{a}}.{name}_()" for name in ("relu", "sigmoid", "tanh", "neg", "abs", "exp", "sin")),
    *(f"torch.{name}_({{a}})" for name in ("relu", "sigmoid", "tanh")),
    "{a}.add_(1)",
    "{a}.sub_(0.5)",
    "{a}.mul_(2)",
    "{a}.div_(3)",
    "{a}.pow_(2)",
    "{a}.clamp_(min=0.1)",
    "{a}.clamp_min_(0.2)",
    "{a}.masked_fill_({a} > 0.5, 0.0)",
    "torch.clamp_({a}, -0.5, 0.5)",
    "F.relu_({a})",
    "F.elu_({a})",
]
BINARY_IN_PLACE_CALLS = [
    "{a}.add_({b})",
    "{a}.add_({b}, alpha=0.5)",
    "{a}.sub_({b})",
    "{a}.mul_({b})",
    "{a}.lerp_({b}, 0.5)",
    "{a}.addcmul_({b}, {b})",
]
OVERWRITES = ["{a}.zero_()", "{a}.fill_(0.5)", "{a}[0].zero_()"]

# torch refuses `out=` on tensors that need grad, hence the detach.
OUT_CALLS = [
    "torch.mul({a}.detach(), 2, out={a}.detach())",
    "torch.clamp({a}.detach(), min=0.1, out={a}.detach())",
]
OUT_CALLS_WITHOUT_GRAD = ["torch.add({a}, 1, out={a})", "torch.tanh({a}, out={a})"]

IN_PLACE_FLAG_CALLS = [
    *(f"F.{name}({{a}}, inplace=True)" for name in ("relu", "relu", "elu", "silu", "hardtanh")),
    "F.relu({a}, True)",
    "F.leaky_relu({a}, 0.2, inplace=True)",
    "F.dropout({a}, p=0.2, inplace=True)",
]

IN_PLACE_LAYERS = [
    *(f"nn.{name}(inplace=True)" for name in ("ReLU", "ReLU", "ELU", "SiLU", "ReLU6", "Hardswish")),
    "nn.ReLU(True)",
    "nn.LeakyReLU(0.2, inplace=True)",
    "nn.Dropout(0.2, inplace=True)",
]
