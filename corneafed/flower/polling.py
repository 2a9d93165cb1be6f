"""How long to wait between polls. Flower has no push, and its own waits are 0.5 to 3 seconds."""

import time

from flwr.supercore.inflatable.inflatable_utils import pull_objects

from corneafed.flower.patches import apply_patch

SHORTEST_WAIT = 0.02


class Backoff:
    """Waits a fifth of the time since the last `reset`, from `shortest` to `longest` seconds.

    Polling then adds at most a fifth to any delay, and costs almost nothing when idle.
    """

    def __init__(self, *, shortest: float = SHORTEST_WAIT, longest: float = 1.0) -> None:
        self._shortest, self._longest = shortest, longest
        self.reset()

    def reset(self) -> None:
        self._last_event = time.monotonic()

    def wait(self) -> None:
        quiet = time.monotonic() - self._last_event
        time.sleep(min(max(quiet / 5, self._shortest), self._longest))


def shorten_object_waits() -> None:
    """Make Flower ask again promptly for message content that has not arrived yet."""
    apply_patch("pull_objects.initial_backoff", pull_objects.__kwdefaults__, SHORTEST_WAIT)
