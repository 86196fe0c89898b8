"""The webhook says that something waits for the owner. Arguments and errors stay in the store."""

import time
from collections.abc import Iterator

from lessonloop.core import events as ev
from lessonloop.core.errors import StoreError, describe
from lessonloop.core.record import RunRecord
from lessonloop.core.threads import in_thread
from lessonloop.core.values import JsonObject
from lessonloop.running.session import Session, logger


async def notify(session: Session) -> None:
    if (webhook := session.setup.oversight.webhook) is None:
        return
    for message in list(untold(session.record)):
        try:
            await in_thread(webhook.send, message, message["data"]["id"])
            session.log(0, ev.OwnerTold(message["data"]["id"]))
        except StoreError:
            raise
        except Exception as error:
            logger.warning("The webhook failed: %s", session.masker.text(describe(error)))
            session.log(0, ev.Noted("webhook_failed", describe(error)))


def untold(record: RunRecord) -> Iterator[JsonObject]:
    told = {event.body.id for event in record.events if isinstance(event.body, ev.OwnerTold)}
    scope = {"run": record.id, "tenant": record.scope.tenant, "agent": record.scope.agent}
    for approval in record.waiting(time.time()):
        if approval.asked.id not in told:
            fields = {
                name: getattr(approval.asked, name) for name in ("id", "kind", "tool", "rule", "expires_at")
            }
            yield {"type": "approval.waiting", "data": scope | fields}
    for event in record.events:
        if isinstance(event.body, ev.Escalated) and event.body.id not in told:
            yield {"type": "escalation.opened", "data": scope | vars(event.body)}
