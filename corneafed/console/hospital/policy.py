"""The hospital's policy, as a form in plain words."""

import json
import re

from corneafed.client.policy import Policy
from corneafed.client.state import SiteState
from corneafed.common.errors import InputError
from corneafed.common.validation import validate
from corneafed.console.hospital import setup, site_settings
from corneafed.console.routing import ConsolePage
from corneafed.console.visit import Go, Page, Visit

_SWITCHES = ("require_approval", "require_privacy", "share_own_figures", "single_site_jobs")
_COUNTS = {
    "minimum_patients": "The fewest patients in a group",
    "minimum_sites": "The fewest hospitals in a study",
    "minimum_overlap": "The fewest patients by which two groups may differ",
    "approval_days": "The days that an approval lasts",
}
_LIMITS = {"lifetime_epsilon": "The privacy budget (ε)", "lifetime_delta": "The budget's δ"}


def _show(visit: Visit) -> Page:
    return Page(
        "hospital/policy.html",
        step=setup.step(visit.folder, "policy"),
        policy=site_settings.parsed(visit.folder).policy,
        labels=_COUNTS | _LIMITS,
        external=visit.service.standing() == "external",
    )


def _save(visit: Visit) -> Go:
    before = site_settings.parsed(visit.folder).policy
    given = {
        "tasks": before.tasks,
        "plugins": before.plugins,
        "noise": "shared" if visit.text("shared_noise") else "own",
        **{name: bool(visit.text(name)) for name in _SWITCHES},
        **{name: visit.text(name) for name in _COUNTS},
        **{name: visit.text(name).replace(",", ".") for name in _LIMITS},
    }
    try:
        policy = validate(Policy, given, "This form").model_dump(mode="json", exclude_none=True)
    except InputError as error:
        labels = _COUNTS | _LIMITS
        raise InputError(
            re.sub("|".join(labels), lambda key: labels[key[0]], str(error))
        ) from error
    if "policy" not in site_settings.content(visit.folder) or Policy(**policy) != before:
        state = SiteState.open(visit.folder.state)
        state.log_act("set the policy", about=json.dumps(policy).encode())
        # As text, which is what reading a site file gives.
        written = {key: v if isinstance(v, list) else str(v).lower() for key, v in policy.items()}
        site_settings.save(visit, policy=written)
    return Go(setup.next_step(visit.folder), "The rules are saved.")


PAGES = (ConsolePage("policy", ("hospital",), _show, {"save": _save}),)
