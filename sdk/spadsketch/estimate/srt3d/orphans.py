"""Surfaces so steep or rough that no two pixels agree on their depth."""

from __future__ import annotations

import numpy as np

from ...surfaces import Surfaces

_REACH = 2  # pixels
_CROWD = 3  # in such a window; one of SMLE's false alarms in 4,000 has that much company


def restore_orphans(found: Surfaces, own: Surfaces) -> None:
    """Give empty pixels their `own` fit back, where more were outvoted than false alarms can account for."""
    orphans, cols = np.flatnonzero(np.isnan(found.depth[..., 0]) > np.isnan(own.depth[..., 0])), own.shape[1]
    if orphans.size < _CROWD:
        return
    down, right = np.divmod(orphans, cols)
    places = orphans + down * _REACH  # with a gap between rows
    middles = places + np.arange(-_REACH, _REACH + 1)[:, None] * (cols + _REACH)
    crowded = np.sum(places.searchsorted(middles + _REACH + 1) - places.searchsorted(middles - _REACH), 0) >= _CROWD
    pixels = down[crowded], right[crowded]
    for name in ("depth", "depth_std", "photons"):
        getattr(found, name)[pixels] = getattr(own, name)[pixels]
