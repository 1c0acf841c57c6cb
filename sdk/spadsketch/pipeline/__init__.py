"""From sources to results: the pulse, the harmonics and the layers worked out from the data, and calibration."""
