"""Opening an invitation, answering it, and confirming the other hospitals."""

from corneafed.client.joining import confirm_roster, join
from corneafed.client.overview import overview
from corneafed.client.state import SiteState
from corneafed.common.errors import InputError
from corneafed.common.files import delete_file
from corneafed.common.stored import write_state
from corneafed.common.text import quote
from corneafed.console.hospital import connection, setup, site_settings
from corneafed.console.hospital.site_settings import invitation_file
from corneafed.console.routing import ConsolePage
from corneafed.console.visit import Go, Page, Visit
from corneafed.federation.enrolment import Invitation, JoinRefusal


def _show_invitation(visit: Visit) -> Page:
    step = setup.step(visit.folder, "invitation")
    return Page("hospital/invitation.html", section="connection", step=step)


def _open(visit: Visit) -> Go:
    folder, file = visit.folder, visit.upload("file")
    invitation = Invitation.parse(file.content, quote(file.name))
    if invitation.expired:
        raise InputError(JoinRefusal.EXPIRED)
    write_state(invitation_file(folder), file.content)
    SiteState.create(folder.state)
    following = "join" if setup.is_set_up(folder) else setup.next_step(folder)
    return Go(following, f"This is the invitation of {invitation.name}.")


def _show_join(visit: Visit) -> Page | Go:
    folder = visit.folder
    if not invitation_file(folder).exists() or setup.next_step(folder) not in ("join", "home"):
        return Go("")
    return Page(
        "hospital/join.html",
        section="connection",
        step=setup.step(folder, "join"),
        invitation=Invitation.read(invitation_file(folder)),
        again=setup.has_joined(folder),
        settings=folder.settings(),
        has_certificate=bool(folder.proxy_certificate),
    )


def _join(visit: Visit) -> Go:
    folder = visit.folder
    if invitation_file(folder).exists():  # or else this is the second click of two
        invitation = Invitation.read(invitation_file(folder))
        connection.save_network(visit)
        state, new_keys = SiteState.open(folder.state), bool(visit.text("new_keys"))
        join(state, invitation, proxy_ca=folder.proxy_certificate, new_keys=new_keys)
        site_settings.save(visit, name=invitation.name)
        delete_file(invitation_file(folder))
        visit.service.restart(stopped=False)
    return Go("confirm")


def _show_roster(visit: Visit) -> Page | Go:
    if not setup.has_joined(visit.folder):
        return Go("")
    site, step = overview(SiteState.open(visit.folder.state)), setup.step(visit.folder, "confirm")
    if not (step or site.new_roster or site.code):
        return Go("home")
    return Page(
        "hospital/confirm.html", section="home", step=step, site=site, service=visit.service
    )


def _confirm(visit: Visit) -> Go:
    confirm_roster(SiteState.open(visit.folder.state), visit.text("fingerprint"))
    return Go("home", "The hospitals are confirmed.")


PAGES = (
    ConsolePage("invitation", (None, "hospital"), _show_invitation, {"open": _open}),
    ConsolePage("join", ("hospital",), _show_join, {"join": _join}),
    ConsolePage("confirm", ("hospital",), _show_roster, {"confirm": _confirm}),
)
