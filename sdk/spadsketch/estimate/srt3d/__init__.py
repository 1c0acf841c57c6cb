"""SRT3D: every pixel's surfaces from its own sketch and its neighbours' surfaces.

`slopes` and `seeds` find surfaces, `choice` is the data step, and `denoising` is the prior. `iteration` runs them on
a `cloud`.
"""

from .iteration import srt3d

__all__ = ["srt3d"]
