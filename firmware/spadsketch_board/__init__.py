"""The firmware: a sensor's photons go through a kernel into sums, and leave as packets."""

import gc

VERSION = "0.1.0"

# The oldest release whose viper is used. On a Cortex-M0, earlier ones compile these kernels wrongly or not at all.
MICROPYTHON = (1, 28)

# MicroPython never moves an object, and by default collects only when the heap is full. Collecting early keeps all that
# lives long at the bottom of the heap, and so keeps one block free that is large enough for the sums.
if hasattr(gc, "threshold"):
    gc.threshold(8192)
