"""Detection, depth estimation and bounds: arrays in, arrays out, no I/O."""
