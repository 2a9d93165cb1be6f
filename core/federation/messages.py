"""What crosses the network during a run."""

from enum import StrEnum

from core.errors import CorneafedError
from core.federation.query import Notice, Query
from core.federation.secure_sum import Words
from core.spec import Spec, Variant


class Refusal(StrEnum):
    """All that a site ever says of a failure. The details stay in its own log."""

    EXPORT = "its export has a problem"
    FAILED = "it met an error"
    NOT_FINITE = "its answer was not a finite number"
    OVERFLOW = "its answer was too large for the secure sum"
    MINIMUM = "the sum would cover fewer patients than its policy allows"
    REPEATED = "it has given that sum already, and a second one could be subtracted from it"
    COHORT = "the run's sites are not on its roster, or are fewer than its policy allows"
    TASK = "it does not offer that task"
    UNKNOWN_RUN = "it does not know that run"
    UNREADABLE = "it could not read the request"


class RefusedError(CorneafedError):
    def __init__(self, refusal: Refusal, site: str = "A site") -> None:
        super().__init__(f"{site} stopped the run: {refusal}.")
        self.refusal = refusal
        self.site = site


class Message(Variant):
    """From the coordinator to a site."""


class Envelope(Spec):
    message: Message


class Request(Message):
    kind = "request"

    run: str
    step: int
    attempt: str  # random, so that masks are fresh even for a retry
    notices: tuple[Notice, ...]
    queries: tuple[Query, ...]


class Share(Spec):
    """One site's masked answer to a request."""

    shapes: tuple[tuple[tuple[int, ...], ...], ...]  # of each array of each query
    words: Words  # the arrays end to end, then a 1 that shows whether the masks cancelled


class Offer(Spec):
    """What a site says of itself. It comes from the site's settings, never from its patients."""

    tasks: tuple[str, ...]
    minimum_patients: int
    minimum_sites: int


class Reply(Spec):
    site: str
    refusal: Refusal | None = None
    offer: Offer | None = None
    share: Share | None = None
