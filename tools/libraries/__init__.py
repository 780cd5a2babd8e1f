"""Run torchlint over the pinned libraries."""
