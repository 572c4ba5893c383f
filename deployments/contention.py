"""Answering a request that found SQLite locked.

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


def patient(app: ASGIApp) -> ASGIApp:
    """`app`, with each request that it answers 503 made again. On PostgreSQL it is left as it is."""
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
        heard: list[Message] = []
        for pause in _PAUSES:
            if await _Try(heard, receive, send).answered(app, scope):
                return None
            _repeated.set(True)  # each request has a task, and so a context, of its own
            await asyncio.sleep(pause)
        logging.getLogger("uvicorn.error").warning(
            "%s %r found the database locked %d times.", scope["method"], scope["path"], len(_PAUSES)
        )
        return await app(scope, _Try(heard, receive, send).receive, send)

    return serve


class _Try:
    """One try at a request. It hears again what earlier ones heard, and keeps a 503 to itself."""

    def __init__(self, heard: list[Message], receive: Receive, send: Send) -> None:
        self._heard, self._receive, self._send = heard, receive, send
        self._place, self._locked = 0, False

    async def receive(self) -> Message:
        if self._place == len(self._heard):
            self._heard.append(await self._receive())
        self._place += 1
        return self._heard[self._place - 1]

    async def _pass_on(self, message: Message) -> None:
        self._locked = self._locked or message.get("status") == HTTPStatus.SERVICE_UNAVAILABLE
        if not self._locked:
            await self._send(message)

    async def answered(self, app: ASGIApp, scope: Scope) -> bool:
        try:
            await app(dict(scope), self.receive, self._pass_on)
        except Exception:  # Starlette raises an error again once it has answered for it
            if not self._locked:
                raise
        return not self._locked
