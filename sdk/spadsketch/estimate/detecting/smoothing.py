"""Regions from noisy evidence, by total variation."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from ..._jit import kernel

_LONE = 1.4  # the price of a lone pixel's boundary
_STEPS = 40  # with momentum, they carry evidence about half as many pixels
_CLIP = 2.5  # more than any boundary costs a pixel, so clipping changes no region


def regions(evidence: NDArray[np.float32]) -> NDArray[np.bool_]:
    """The pixels whose summed evidence most exceeds the price of their boundary.

    They are where the evidence is positive after total-variation denoising. Evidence of 1 passes a pixel on its own.
    """
    neighbours = sum(min(side - 1, 2) for side in evidence.shape)
    fee = 1 / evidence.size  # the whole of a tiny frame has no boundary to pay for
    return _denoised(np.clip(evidence - fee, -_CLIP, _CLIP).astype(np.float32), _LONE / max(neighbours, 1)) > 0


@kernel
def _denoised(evidence: NDArray, edge: float) -> NDArray[np.float32]:
    """Projected gradient with momentum on the dual problem, whose unknowns are the flows across pixels' edges."""
    height, width = evidence.shape
    flows = np.zeros((4, height + 1, width + 1), np.float32)
    down, right, last_down, last_right = flows[0], flows[1], flows[2], flows[3]
    value, limit, rate = np.empty((height, width), np.float32), np.float32(edge), np.float32(1 / 8)
    for step in range(_STEPS):
        momentum = np.float32(step / (step + 3))
        for i in range(height):
            for j in range(width):
                value[i, j] = evidence[i, j] + down[i, j] - down[i + 1, j] + right[i, j] - right[i, j + 1]
            for j in range(width - 1):
                flow = min(max(right[i, j + 1] + rate * (value[i, j] - value[i, j + 1]), -limit), limit)
                right[i, j + 1], last_right[i, j + 1] = flow + momentum * (flow - last_right[i, j + 1]), flow
            for j in range(width if i else 0):
                flow = min(max(down[i, j] + rate * (value[i - 1, j] - value[i, j]), -limit), limit)
                down[i, j], last_down[i, j] = flow + momentum * (flow - last_down[i, j]), flow
    return value
