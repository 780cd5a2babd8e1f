"""Patterns for the errors that the faults of several rules show up as."""

MODIFIED = r"modified by an inplace operation|is at version \d+; expected version \d+"
FREED = r"backward through the graph a second time"
NOT_A_VARIABLE = r"save_for_backward can only save variables"
NO_FUNCTION = r"has no attribute '_gradient_checkpointing_func'"
OTHER_DEVICE = r"Expected all tensors to be on the same device|device \d+ does not equal \d+"
MIXED_DEVICES = (
    r"Expected all tensors to be on the same device|on the expected device"
    r"|Input type \(\S+\) and weight type \(\S+\) should be the same"
    r"|indices should be either on cpu"
)
MIXED_DTYPES = (
    r"(must|to) have the same (dtype|scalar type)|expected scalar type \w+ but found"
    r"|Input type \(\S+\) and (weight|bias) type \(\S+\) should be the same"
)

# A handler for these catches none of the errors that a finding predicts.
NOT_FROM_FAULTS = frozenset({
    "KeyboardInterrupt", "SystemExit", "OSError", "IOError", "FileNotFoundError", "ImportError",
    "ModuleNotFoundError", "KeyError", "MemoryError", "OutOfMemoryError",
})  # fmt: skip
OUT_OF_MEMORY = "out of memory"
# Context managers that catch what their block raises, or expect it to warn.
CATCHING_MANAGERS = frozenset({
    "suppress", "raises", "assertRaises", "assertRaisesRegex", "catch_warnings", "warns",
    "assertWarns", "assertWarnsRegex", "deprecated_call",
})  # fmt: skip
