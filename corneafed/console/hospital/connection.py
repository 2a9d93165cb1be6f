"""The hospital's connection: its proxy, its share of the processor, and turning it off."""

import os
from urllib.parse import urlsplit

from corneafed.client.membership import Membership
from corneafed.client.overview import overview
from corneafed.client.state import SiteState
from corneafed.common.errors import InputError
from corneafed.common.files import delete_file
from corneafed.common.processes import cores
from corneafed.common.stored import write_state
from corneafed.common.text import quote
from corneafed.console.folder import ConsoleFolder
from corneafed.console.hospital import setup
from corneafed.console.log_on import starts_at_log_on
from corneafed.console.routing import ConsolePage
from corneafed.console.service_actions import service_actions
from corneafed.console.visit import Go, Page, Visit
from corneafed.flower import credentials

_PROXY = "https_proxy"
_INHERITED_PROXY = os.environ.get(_PROXY)


def use_proxy(folder: ConsoleFolder) -> None:
    """Put the chosen proxy in the environment, where joining and the client both look for it."""
    if proxy := folder.settings().proxy or _INHERITED_PROXY:
        os.environ[_PROXY] = proxy
    else:
        os.environ.pop(_PROXY, None)


def save_network(visit: Visit) -> None:
    """Store the form's proxy and its certificate."""
    folder, proxy = visit.folder, _proxy(visit.text("proxy"))
    if file := visit.uploads.get("certificate"):
        try:
            certificates = credentials.as_pem(file.content)
        except ValueError as error:
            raise InputError(f"{quote(file.name)} is not a certificate.") from error
        write_state(folder.proxy_certificate_file, certificates.encode())
    elif not visit.text("keep_certificate"):
        delete_file(folder.proxy_certificate_file)
    folder.change_settings(proxy=proxy)
    use_proxy(folder)


def _proxy(typed: str) -> str | None:
    if not typed:
        return None
    url = typed if "://" in typed else f"http://{typed}"
    try:
        parts = urlsplit(url)
        if (
            parts.scheme in ("http", "https")
            and parts.hostname
            and parts.port
            and url.isprintable()
        ):
            return url
    except ValueError:
        pass
    raise InputError(f"{quote(typed)} is not a proxy's address, such as http://proxy:8080.")


def _show(visit: Visit) -> Page | Go:
    folder = visit.folder
    if not setup.has_joined(folder):
        return Go("")
    return Page(
        "hospital/connection.html",
        site=overview(SiteState.open(folder.state)),
        fingerprint=Membership.of(folder.state).member.fingerprint,
        service=visit.service,
        at_log_on=starts_at_log_on(visit.folder.state),
        ready=setup.can_connect(folder),
        settings=folder.settings(),
        has_certificate=bool(folder.proxy_certificate),
        cores={"": "All of them"} | {str(n): str(n) for n in range(1, cores())},
        state=folder.state,
    )


def _save(visit: Visit) -> Go:
    save_network(visit)
    threads = visit.text("threads")
    visit.service.restart(
        threads=min(max(int(threads), 1), cores()) if threads.isdecimal() else None
    )
    return Go("connection", "Saved.")


_ACTIONS = {"save": _save} | service_actions("connection", start="connect", stop="disconnect")
PAGES = (ConsolePage("connection", ("hospital",), _show, _ACTIONS),)
