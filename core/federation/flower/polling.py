"""How long to wait between polls. Flower has no push, and its own waits are 0.5 to 3 seconds."""

import time

SHORTEST_WAIT = 0.01
LONGEST_WAIT = 1.0


class Backoff:
    """Waits a fifth of the time since anything last happened.

    Polling then adds at most a fifth to any delay, and costs almost nothing when idle.
    """

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._last_event = time.monotonic()

    def wait(self) -> None:
        quiet = time.monotonic() - self._last_event
        time.sleep(min(max(quiet / 5, SHORTEST_WAIT), LONGEST_WAIT))
