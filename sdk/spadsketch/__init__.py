"""Sketched single-photon lidar: read frames from a board or a file, and turn them into surfaces.

The public names stand in `__init__.pyi`. Each is imported on first use, so that commands which need no Numba start
without it.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
