"""The sketched maximum-likelihood estimator: each pixel's surfaces from its own sketch."""

from __future__ import annotations

from ..calibration import Calibration
from ..frame import Frame
from ..irf import IRF
from ..surfaces import Surfaces
from .model import check_surfaces, prepared
from .single import fit_single
from .thresholds import NO_TEST, check_pfa, peak_levels
from .vouching import drop_unvouched


def smle(frame: Frame, irf: IRF | Calibration, surfaces: int = 1, pfa: float | None = 1e-3) -> Surfaces:
    """Fit each pixel on its own."""
    frame, model, calibration = prepared(frame, irf)
    check_surfaces(surfaces, len(frame.harmonics), 1)
    levels = NO_TEST if pfa is None else peak_levels(model, check_pfa(pfa))
    fit = fit_single(frame, model, levels, None)
    fit = fit.reshape(3, *frame.shape, surfaces)
    if pfa is not None:
        drop_unvouched(fit, frame.counts, 2 * model.irf.width)
    return calibration.locate(Surfaces(*fit), frame)
