"""Generates the operator table by probing real torch: `python -m tools.operator_table`."""
