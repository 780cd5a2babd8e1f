"""TL8: faults that only a run shows. These are the pages of the checks in `trace/checks`."""
