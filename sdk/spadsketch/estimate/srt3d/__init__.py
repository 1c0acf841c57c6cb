"""SRT3D: every pixel's surfaces from its own sketch and its neighbours' surfaces.

`seeds` finds surfaces, `choice` is the data step, `denoising` is the prior, and `iteration` runs them on a `cloud`.
"""

from .iteration import srt3d

__all__ = ["srt3d"]
