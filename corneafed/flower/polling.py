"""How long to wait between polls. Flower has no push, and its own waits are 0.5 to 3 seconds."""

import time

from flwr.supercore.inflatable.inflatable_utils import pull_objects

SHORTEST_WAIT = 0.02


class Backoff:
    """Waits a fifth of the time since anything last happened.

    Polling then adds at most a fifth to any delay, and costs almost nothing when idle.
    """

    def __init__(self, longest: float = 1.0) -> None:
        self._longest = longest
        self.reset()

    def reset(self) -> None:
        self._last_event = time.monotonic()

    def wait(self) -> None:
        quiet = time.monotonic() - self._last_event
        time.sleep(min(max(quiet / 5, SHORTEST_WAIT), self._longest))


def shorten_object_waits() -> None:
    """A message is announced before its content arrives, and Flower then waits a full second."""
    defaults = pull_objects.__kwdefaults__ or {}
    defaults["initial_backoff"] = SHORTEST_WAIT
