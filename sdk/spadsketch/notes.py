"""Sentences about what was estimated or assumed on the user's behalf."""

import logging
from collections.abc import Callable

Notify = Callable[[str], None]

log: Notify = logging.getLogger("spadsketch").warning
