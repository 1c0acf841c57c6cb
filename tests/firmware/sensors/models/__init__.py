"""Models of chips, which run on MicroPython in place of its `machine`, `rp2` and `time` modules.

A model knows nothing of the drivers. It fails an assertion where a real chip's behaviour would be undefined.
"""
