"""Checks cuwarden against real frameworks on a GPU. See docs/gpu-check.md."""
