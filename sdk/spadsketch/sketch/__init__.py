"""Photons become sketches: the float reference, the bit-exact model of a board, and a simulator."""
