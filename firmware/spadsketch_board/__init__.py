"""The firmware: a sensor's photons go through a kernel into sums, and leave as packets."""

VERSION = "0.1.0"
