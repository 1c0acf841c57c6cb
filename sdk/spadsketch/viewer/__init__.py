"""The live page. `feeds` bring frames, the `fitter` fits the newest, and the `server` hands it to a page."""

from .viewing import Viewer

__all__ = ["Viewer"]
