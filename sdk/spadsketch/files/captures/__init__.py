"""Captures: users' files of raw photons or histograms, read in pieces."""

from .capture import Capture, open_capture
from .formats import SUFFIXES, describe, is_capture, read_histogram
from .source import Entry

__all__ = ["SUFFIXES", "Capture", "Entry", "describe", "is_capture", "open_capture", "read_histogram"]
