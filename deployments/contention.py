"""Retrying a request that found SQLite locked.

Most of Prefect's transactions read first and write later. SQLite fails such a one at once, whatever its
timeout, if another has written in between, and Prefect answers 503 without a word in its log. Its Python
client tries again and its UI does not. So the server tries again itself, and then takes the write lock first,
which does wait. Only a repeated request does that: always taking it would queue every read behind the writes.
"""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator
from contextvars import ContextVar
from http import HTTPStatus
from typing import Any

from prefect.server.database import provide_database_interface
from prefect.server.database.configurations import AioSqliteConfiguration
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_PAUSES = (0, 0.1, 0.5)
_repeated = ContextVar("benchseal_repeated", default=False)


def retry_when_locked(app: ASGIApp) -> ASGIApp:
    """Wrap `app` so that each request that it answers 503 is made again. PostgreSQL needs no wrapper."""
    database = provide_database_interface().database_config
    if not isinstance(database, AioSqliteConfiguration):
        return app
    begin = database.begin_transaction

    @contextlib.asynccontextmanager
    async def begin_transaction(session: Any, with_for_update: bool = False) -> AsyncIterator[Any]:
        async with begin(session, with_for_update or _repeated.get()) as transaction:
            yield transaction

    database.begin_transaction = begin_transaction  # type: ignore[method-assign]

    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await app(scope, receive, send)
        received: list[Message] = []
        for pause in _PAUSES:
            if await _Attempt(received, receive, send).run(app, scope):
                return None
            _repeated.set(True)  # each request has a task, and so a context, of its own
            await asyncio.sleep(pause)
        logging.getLogger("uvicorn.error").warning(
            "%s %r found the database locked %d times.", scope["method"], scope["path"], len(_PAUSES)
        )
        return await app(scope, _Attempt(received, receive, send).receive, send)

    return serve


class _Attempt:
    """One attempt at a request. It replays the body that earlier attempts read, and holds back a 503."""

    def __init__(self, received: list[Message], receive: Receive, send: Send) -> None:
        self._received, self._receive, self._send = received, receive, send
        self._position, self._locked = 0, False

    async def receive(self) -> Message:
        if self._position == len(self._received):
            self._received.append(await self._receive())
        self._position += 1
        return self._received[self._position - 1]

    async def _send_unless_locked(self, message: Message) -> None:
        self._locked = self._locked or message.get("status") == HTTPStatus.SERVICE_UNAVAILABLE
        if not self._locked:
            await self._send(message)

    async def run(self, app: ASGIApp, scope: Scope) -> bool:
        """Run the request, and say whether the client got an answer."""
        try:
            await app(dict(scope), self.receive, self._send_unless_locked)
        except Exception:  # Starlette raises an error again once it has answered for it
            if not self._locked:
                raise
        return not self._locked
