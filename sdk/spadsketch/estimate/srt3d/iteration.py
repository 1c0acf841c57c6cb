"""The order of the steps."""

from __future__ import annotations

import numpy as np

from ..._jit import spread
from ...calibration import Calibration
from ...frame import Frame
from ...irf import IRF
from ...surfaces import Surfaces
from ..model import check_surfaces, prepared
from ..noise import pixels_of
from ..peaks import search_tables
from ..smle import smle
from . import cloud as f
from .choice import choose, unsettled
from .denoising import denoise
from .evidence import mean_background, scales_of
from .points import cloud_of, surfaces_of
from .seeds import seed
from .tune import T, tuned


def srt3d(frame: Frame, irf: IRF | Calibration, surfaces: int = 1, *, denoiser=None, start=None) -> Surfaces:
    frame, model, calibration = prepared(frame, irf)
    check_surfaces(surfaces, len(frame.harmonics))
    t, scales, layout = tuned(), scales_of(model), f.layout_of(frame.shape)
    cloud = cloud_of(smle(frame, calibration, surfaces, T.pfa0), frame, layout, scales, t)
    sketches = (pixels_of(frame), model.noise.centring, search_tables(model)[0])
    everything, moved = np.arange(layout.blocks), np.zeros(cloud.shape[-1], np.float32)

    def sweep(blocks, coupling):
        worked, ambient = np.zeros(len(blocks), bool), mean_background(cloud, layout, frame.counts.ravel())
        spread(choose, len(blocks), blocks, cloud, layout, sketches, scales, ambient, coupling, worked, moved, t, grain=64)
        blocks = blocks[worked]
        spread(denoise, len(blocks), blocks, cloud, layout, scales, int(T.radius), False, t, grain=64)

    for slot in range(surfaces):
        seed(cloud, layout, slot, model, sketches, scales)
        sweep(everything, 0.0)
    for n in range(1, int(T.sweeps)):
        blocks = unsettled(cloud, layout, moved)
        if not blocks.size:
            break
        sweep(blocks, min(n / T.ramp, 1.0))
    spread(denoise, layout.blocks, everything, cloud, layout, scales, f.RADIUS, True, t, grain=64)
    return calibration.locate(surfaces_of(cloud, layout, scales, (f.DEPTH, f.DOWN, f.BRIGHTNESS)), frame)
