"""Surfaces as files for other tools: arrays, pictures and point clouds."""

from .formats import SUFFIXES, check_export, export

__all__ = ["SUFFIXES", "check_export", "export"]
