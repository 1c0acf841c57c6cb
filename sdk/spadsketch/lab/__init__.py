"""The design bench: what a choice of harmonics and word lengths costs, and what it loses.

The public names stand in `__init__.pyi`, and are imported on first use: a budget needs no Numba.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
