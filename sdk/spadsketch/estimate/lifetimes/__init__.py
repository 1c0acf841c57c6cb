"""Fluorescence lifetimes."""
