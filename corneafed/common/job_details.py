"""What a job's author says about it, for those who approve it and those who read its report."""

from corneafed.common.plain_text import Line, Paragraph
from corneafed.common.spec import Spec


class JobDetails(Spec):
    """The author's own words. Nothing checks that they are true."""

    title: Line | None = None
    purpose: Paragraph | None = None
    contact: Line | None = None
    ethics: Line | None = None  # the number of the ethics approval
