"""What the workloads may expect of the card."""

import os

# On a simulated card every module is loaded, but no kernel computes anything.
COMPUTES = "SIMULATED_GPU_CARD" not in os.environ


def expect(check, *values, **tolerances):
    """Runs a check of computed values, where there are any."""
    if COMPUTES:
        check(*values, **tolerances)


def falls(losses):
    assert losses[-1] < losses[0], losses
