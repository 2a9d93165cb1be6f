"""The buttons that both roles have for their background process."""

from corneafed.console.log_on import set_start_at_log_on
from corneafed.console.routing import Action
from corneafed.console.visit import Go, Visit


def service_actions(page: str, *, start: str, stop: str) -> dict[str, Action]:
    """Return the actions of `page`, which has its own words for `start` and `stop`."""

    def on_start(visit: Visit) -> Go:
        visit.service.start()
        return Go(page)

    def on_stop(visit: Visit) -> Go:
        visit.service.restart(stopped=True)
        return Go(page)

    def on_log_on(visit: Visit) -> Go:
        set_start_at_log_on(visit.folder.state, bool(visit.text("wanted")))
        return Go(page)

    return {start: on_start, stop: on_stop, "log-on": on_log_on}
