"""Bytes become packets, packets packed frames, and those frames; and back. No I/O."""
