"""The site's Flower app."""

import logging

from corneafed.federation.transport import Handler
from corneafed.flower import ClientApp, Context, Message, messages

logger = logging.getLogger(__name__)


def client_app(handler: Handler) -> ClientApp:
    """Wrap `handler` in a ClientApp that never sends the text of an exception."""
    app = ClientApp()

    @app.query()
    def answer(message: Message, context: Context) -> Message:
        try:
            return messages.reply(handler(messages.payload_of(message)), to=message)
        except Exception:
            # The text may name a patient or a file, so it goes to the site's own log alone.
            logger.exception("This site could not answer a request.")
            return messages.failure(to=message)

    return app
