"""What the cloud holds for each point."""

# What the data step writes, and the denoiser reads.
ANCHOR = 0  # the depth of the surface that the pixel chose
MEASURED = 1  # its depth by this pixel's photons alone
WEIGHT = 2  # one over the variance of that; 0 in a lost pixel
SIGNAL = 3  # its photons, without bias, so they may be negative
BELIEF = 4  # the chance that the surface is there
VOID = 5  # the chance that none is; like `BELIEF`, 0 where nothing is known

# What the denoiser writes, and the data step reads.
DEPTH = 6
PRECISION = 7  # one over the variance of `DEPTH`
DOWN, RIGHT = 8, 9  # slopes, in turns a pixel
BRIGHTNESS = 10  # the photons to expect
VOTE, VOID_VOTE = 11, 12  # `BELIEF` and `VOID` as they were before the data step began

STATE = 13  # one of:
LOST, OPEN = 0, 1
LONE = 2  # sure, but shared by no neighbour: it must choose, and keeps its own fit as long as it chooses that
SURE = 3  # its own evidence is beyond doubt, so it keeps its own fit

COUNT = 14  # of fields
LEAST_BRIGHTNESS = 1e-3  # photons: a surface that is there sends some
