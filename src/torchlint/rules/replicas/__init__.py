"""TL3: module state, and DataParallel replicas."""

from torchlint.rules.replicas import (
    bound_callable,
    first_parameter,
    left_on_self,
    note_on_parameter,
    parameter_iteration,
    parameter_list,
    plain_container,
    plain_tensor,
    saved_device,
    wrapper_attribute,
)

RULES = (
    first_parameter.check,
    parameter_iteration.check,
    plain_container.check,
    bound_callable.check,
    plain_tensor.check,
    saved_device.check,
    left_on_self.check,
    wrapper_attribute.check,
    parameter_list.check,
    note_on_parameter.check,
)
