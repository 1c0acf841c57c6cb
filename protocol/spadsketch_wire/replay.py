"""The file that the host writes and the replay driver reads.

It is a line with the configuration, then records. Each has four 32-bit words: its kind, a histogram's pixel and first
bin, and the number of values in use. All but an end of span go on with BATCH 32-bit values.
"""

END_OF_SPAN, STAMPS, COUNTS = range(3)
BATCH = 256
