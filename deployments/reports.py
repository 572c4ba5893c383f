"""Serving /reports/FLOW_RUN/: that flow run's store, in its own layout, and any page that it uploaded.

/reports/overview/ has the same for the server's own store, which BENCHSEAL_STORE names.
Only GET and HEAD are routed here. `AccessControl` has checked the caller's password or ticket.
"""

import base64
import contextlib
import functools
import json
from http import HTTPStatus
from pathlib import PurePosixPath

import httpx
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import FileResponse, PlainTextResponse, Response, StreamingResponse
from starlette.types import ASGIApp

from benchseal.errors import BenchsealError, InputError
from benchseal.history.overview_page import HISTORY_PAGE, OVERVIEW_PAGE, render_overview_of
from benchseal.history.page import render_history, report_links
from benchseal.history.trend import read_history
from benchseal.schemas.combined import GROUP
from benchseal.store.folder import Store
from benchseal.store.lookup import open_store
from benchseal.store.run import RUN_ID
from benchseal.tasks import links

# `sandbox` gives a page an origin of its own and no scripts, so whatever a run wrote cannot reach the API.
_HEADERS = {
    "Content-Security-Policy": "sandbox allow-downloads; default-src 'none'; style-src 'unsafe-inline'; "
    "img-src data:; form-action 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "private, no-cache",
}
_HTML = "text/html; charset=utf-8"
_TEXT = {".csv", ".json", ".jsonl", ".log", ".md", ".stderr", ".stdout", ".toml", ".txt"}
_MISSING = "There is no such page. Its run may have been pruned, or its flow run deleted."


class ReportPages:
    """The request handlers for report pages. They ask Prefect's API where a flow run's store is."""

    def __init__(self, api: ASGIApp, password: str) -> None:
        self._api = httpx.AsyncClient(
            transport=httpx.ASGITransport(api, raise_app_exceptions=False),
            base_url="http://api",
            headers={"Authorization": f"Basic {base64.b64encode(password.encode()).decode()}"},
            trust_env=False,
        )

    async def show(self, request: Request) -> Response:
        """Send a page or file, sandboxed."""
        response = await self._find_page(request, with_body=True)
        response.headers.update(_HEADERS)
        return response

    async def show_own_store(self, request: Request) -> Response:
        """Send a page or file of the server's own store, sandboxed."""
        response = await _stored_page(None, request.path_params["key"] or OVERVIEW_PAGE, with_body=True)
        response.headers.update(_HEADERS)
        return response

    async def probe(self, request: Request) -> Response:
        """Say whether a page exists, without sending it, for a flow that is about to link to it."""
        found = (
            not request.path_params
            or (await self._find_page(request, with_body=False)).status_code == HTTPStatus.OK
        )
        return Response(status_code=HTTPStatus.NO_CONTENT if found else HTTPStatus.NOT_FOUND)

    async def _find_page(self, request: Request, *, with_body: bool) -> Response:
        flow_run, key = request.path_params["flow_run"], request.path_params["key"]
        name = links.PAGE_INPUT if key == links.PAGE else links.STORE_INPUT
        stored = await self._api.get(f"/flow_runs/{flow_run}/input/{name}")
        if stored.is_server_error:
            return PlainTextResponse(
                "The server's database is busy. Try again.", HTTPStatus.SERVICE_UNAVAILABLE
            )
        with contextlib.suppress(ValueError):
            if stored.is_success and isinstance(value := json.loads(stored.text), str):
                if key == links.PAGE:
                    return Response(value, media_type=_HTML)
                return await _stored_page(value, key, with_body=with_body)
        return PlainTextResponse(_MISSING, HTTPStatus.NOT_FOUND)


async def _stored_page(location: str | None, key: str, *, with_body: bool) -> Response:
    """Answer from the store at `location`, or from the server's own if that is None."""
    try:
        response = await run_in_threadpool(_from_store, location, key, with_body)
    except (InputError, ValueError):
        response = None
    except (BenchsealError, OSError) as error:
        return PlainTextResponse(f"The store cannot be read: {error}", HTTPStatus.BAD_GATEWAY)
    return response or PlainTextResponse(_MISSING, HTTPStatus.NOT_FOUND)


@functools.lru_cache(maxsize=16)
def _cached_store(location: str | None) -> Store:
    return open_store(location)


def _from_store(location: str | None, key: str, with_body: bool) -> Response | None:
    """Send the overview, a campaign's history or a run's file. None for a store's other files."""
    group, *rest = parts = key.split("/")
    if (
        location == ""
        or (group.startswith(".") and group != GROUP)
        or any(part in ("", ".", "..") or "\\" in part for part in parts)
    ):
        return None
    store = _cached_store(location)
    if key == OVERVIEW_PAGE:
        return Response(render_overview_of(store) if with_body else "", media_type=_HTML)
    if rest == [HISTORY_PAGE] and group in store.groups():
        return Response(_history_page(store, group) if with_body else "", media_type=_HTML)
    if len(rest) < 2 or not RUN_ID.fullmatch(rest[0]):
        return None
    suffix = PurePosixPath(key).suffix
    kind = _HTML if suffix == ".html" else "text/plain" if suffix in _TEXT else "application/octet-stream"
    if store.location.startswith("s3://"):
        return _from_bucket(store, key, kind, with_body)
    path = store.root.joinpath(*parts)
    with contextlib.suppress(OSError, RuntimeError):  # a name that is too long, or a loop of links
        # A measured command can leave a symbolic link in its run, to anywhere.
        if path.resolve().is_relative_to(store.root / group / rest[0]) and path.is_file():
            return FileResponse(path.resolve(), media_type=kind)
    return None


def _history_page(store: Store, group: str) -> str:
    history = read_history(group, store.location)
    return render_history(history, report_links(group, store.location, ""), f"../{OVERVIEW_PAGE}")


def _from_bucket(store: Store, key: str, kind: str, with_body: bool) -> Response | None:
    """Stream a file from S3, since a profile can be larger than the memory that a server should take."""
    from botocore.exceptions import BotoCoreError, ClientError

    from benchseal.store.s3 import S3Store

    assert isinstance(store, S3Store)
    try:
        found = store.client.get_object(Bucket=store.bucket, Key=store.prefix + key)
    except store.client.exceptions.NoSuchKey:
        return None
    except (BotoCoreError, ClientError) as error:
        raise OSError(
            f"{error}. Check the AWS credentials that `benchseal serve` was started with."
        ) from None
    if not with_body:
        found["Body"].close()
        return Response()
    length = {"Content-Length": str(found["ContentLength"])}
    return StreamingResponse(found["Body"].iter_chunks(1 << 18), media_type=kind, headers=length)
