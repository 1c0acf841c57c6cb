"""SMLE: each pixel's surfaces from its own sketch."""
