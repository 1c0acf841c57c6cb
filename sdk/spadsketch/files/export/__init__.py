"""Surfaces as files for other tools: arrays, pictures and point clouds."""

from .formats import SUFFIXES, export, format_of

__all__ = ["SUFFIXES", "export", "format_of"]
