"""TL7: devices and dtypes."""

from torchlint.rules.placement import (
    bfloat16_to_numpy,
    data_not_moved,
    float32_in_half_model,
    float64_into_model,
    gpu_to_numpy,
    kept_on_cpu,
    made_on_cpu,
)

RULES = (
    made_on_cpu.check,
    kept_on_cpu.check,
    data_not_moved.check,
    gpu_to_numpy.check,
    float64_into_model.check,
    float32_in_half_model.check,
    bfloat16_to_numpy.check,
)
