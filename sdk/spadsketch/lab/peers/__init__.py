"""The other ways to shrink a histogram on a chip, each tuned to the scene at a given number of bits.

None is charged for sines or accumulators of finite width, and each is told the scene's mean SBR to weigh its values.
"""

from .tuning import PEERS, Tuned, tuned

__all__ = ["PEERS", "Tuned", "tuned"]
