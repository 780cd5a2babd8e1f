"""TL4: training-loop mistakes."""
