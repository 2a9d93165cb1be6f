"""The messages and replies that cross the network during a run."""

from enum import StrEnum
from typing import Annotated

from corneafed.common.errors import CorneafedError
from corneafed.common.plugin_loading import PluginName
from corneafed.common.spec import OMIT_NONE, Spec, Variant
from corneafed.federation.query import Notice, Query
from corneafed.federation.secure_aggregation import Words


class Refusal(StrEnum):
    """The fixed reasons that a site may give for a failure. Details stay in its own log."""

    EXPORT = "its export has a problem"
    FAILED = "it met an error"
    NOT_FINITE = "its answer was not a finite number"
    OVERFLOW = "its answer was too large for the secure sum"
    MINIMUM = "the sum would cover fewer patients than its policy allows"
    REPEATED = "it has given that sum already, and a second one could be subtracted from it"
    SITES = "the run's sites are not on its roster, or are fewer than its policy allows"
    TASK = "it does not offer that task"
    UNKNOWN_RUN = "it does not know that run"
    WAITING = "the job is waiting for a person's approval there"
    DECLINED = "a person there declined the job"
    PRIVACY = "its policy requires differential privacy"
    SHARED_NOISE = "its policy does not allow shared noise"
    BUDGET = "the job would take it past its lifetime privacy budget"
    PLAN = "that goes beyond the run's privacy budget or its plan of releases"
    UNPLANNED = "that step, member or shape is not in the approved job, or has been used up"
    UNBOUNDED = "that step has no bound on what one patient adds, so it cannot be private"
    LEDGER = "its privacy ledger is missing or damaged"
    STATE = "a file in its state folder is missing or damaged, and its own log names which"
    FINISHED = "that run has ended there, and cannot be opened again"
    CHANGED = "its patients have changed since the run began, so it needs a new run"
    DIVERGED = "the run differs from the one that it began under that id"
    NO_RECORD = "it helped to train that model, but has no record of which patients did"
    NOBODY = "it has no patient that the job could use"
    PLUGIN_NOT_ALLOWED = "its policy does not allow the plug-in"
    PLUGIN_NOT_INSTALLED = "it has not installed the plug-in"
    PLUGIN_VERSION = "it has another version of the plug-in"
    PLUGIN_BROKEN = "it could not load the plug-in"
    PLUGIN_NOT_PRIVATE = "differential privacy is not supported by the plug-in"
    UNREADABLE = "it could not read the request"


class DeclineReason(StrEnum):
    """Why a person declined a job. The list is fixed, since typed text could name a patient."""

    ETHICS = "we have no ethics approval that covers it"
    PURPOSE = "its purpose is unclear, or is not one that we agreed to"
    PRIVACY = "it needs stronger privacy"
    DATA = "our data is not ready, or does not suit it"
    TIME = "we cannot take part at the moment"
    QUESTIONS = "we have questions, so please get in touch"


class RefusedError(CorneafedError):
    """A site refused a message. The gate raises it, and the coordinator raises it again."""

    def __init__(
        self,
        refusal: Refusal,
        site: str = "A site",
        reason: DeclineReason | None = None,
        plugin: str | None = None,
    ) -> None:
        given = f" Their reason: {reason}." if reason else ""
        named = f" {plugin}" if plugin else ""
        super().__init__(f"{site} stopped the run: {refusal}{named}.{given}")
        self.reason = reason
        self.refusal = refusal
        self.site = site


class Message(Variant):
    """A message from the coordinator to a site."""


class Envelope(Spec):
    """Wraps a message, so that a site can unpack it without knowing its kind."""

    message: Message


class Greet(Message):
    """Asks each site of an open run for its `Greeting`, before the first request."""

    kind = "greet"

    run: str


class Greeting(Spec):
    """What the other sites need to know of this one. None of it depends on its patients."""

    key: str  # the public half of a mask key that was made for this run, in hexadecimal
    earlier: tuple[str, ...]  # the ids of the exact runs to compare this one with, oldest first


class Request(Message):
    """One step of a run: notices for a site to apply, then queries for it to answer."""

    kind = "request"

    run: str
    step: int
    attempt: str  # random, so that masks are fresh even for a retry
    keys: dict[str, str]  # of every site's greeting, by name
    earlier: tuple[str, ...]  # the runs of all the greetings
    notices: tuple[Notice, ...]
    queries: tuple[Query, ...]


class Share(Spec):
    """One site's masked answer to a request."""

    shapes: tuple[tuple[tuple[int, ...], ...], ...]  # of each array of each query
    words: Words  # (words,): the flattened arrays, then a 1 to check that the masks cancelled


class Capabilities(Spec):
    """A site's tasks and policy. These come from its settings, never from its patients."""

    tasks: tuple[str, ...]
    minimum_patients: int
    minimum_overlap: int
    minimum_sites: int
    single_site_jobs: bool
    shared_noise: bool


class Reply(Spec):
    """A site's reply to any message. Only the fields that apply to that message are set."""

    site: str
    refusal: Refusal | None = None
    reason: DeclineReason | None = None
    plugin: Annotated[PluginName | None, OMIT_NONE] = None  # that the refusal is about
    capabilities: Capabilities | None = None
    greeting: Greeting | None = None
    share: Share | None = None
    lacking: tuple[str, ...] = ()  # the hashes of a manifest's files that the site still needs
