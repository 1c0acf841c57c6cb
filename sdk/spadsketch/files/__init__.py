"""Recordings, importers and exporters."""
