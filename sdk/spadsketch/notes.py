"""Sentences for the user: what was estimated or assumed, and faults that stop nothing."""

import logging
from collections.abc import Callable

Notify = Callable[[str], None]

log: Notify = logging.getLogger("spadsketch").warning
