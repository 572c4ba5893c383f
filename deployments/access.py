"""Who may use the server: the checks in front of Prefect's application, and signing a browser in.

Prefect checks the password on its API and websockets. This adds the Host and Origin checks, the sign-in link,
and the way into the report pages.

There are no cookies, because a browser sends a host's cookies to all of its ports, and so to other users'
servers. The password lies where Prefect's UI keeps it, in local storage, which belongs to one port. Since a
link cannot send it, a report's address first gives a small page that trades the password for a ticket.
"""

import base64
import hashlib
import hmac
import ipaddress
import math
import secrets
import time
from collections.abc import Collection
from http import HTTPStatus
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from benchseal.deployments.credentials import IDENTITY_ROUTE, identity_proof
from benchseal.tasks import links

SIGN_IN_ROUTE = "/benchseal/sign-in"
OVERVIEW_QUERY = "?overview"  # on a sign-in link, which then leads to the overview instead of the UI
NEW_CODE_ROUTE = "/benchseal/sign-in-codes"
CODE_MINUTES = 15  # the life of a sign-in code that may end up in a log
_TICKET_SECONDS = 60
_NO_STORE = {"Cache-Control": "no-store", "Referrer-Policy": "no-referrer"}

# The code is in the link's fragment, which no server or proxy logs. With a used link, a browser that is
# signed in already still gets to the UI.
_SIGN_IN_SCRIPT = """
addEventListener("hashchange", () => location.reload());
const answer = await fetch(location.pathname, {method: "POST", headers: {"X-Code": location.hash.slice(1)}});
if (answer.ok) localStorage.setItem("prefect-password", await answer.text());
const headers = {Authorization: "Basic " + localStorage.getItem("prefect-password")};
const target = location.search === "?overview" ? "/reports/overview/index.html" : "/";
if ((await fetch("/api/admin/version", {headers})).ok) location.replace(target);
else document.querySelector("main").hidden = false;
"""
_TICKET_SCRIPT = """
const headers = {Authorization: "Basic " + localStorage.getItem("prefect-password")};
const answer = await fetch(location.pathname + "?new-ticket", {headers});
if (answer.ok) location.replace(location.pathname + "?ticket=" + await answer.text() + location.hash);
else document.querySelector("main").hidden = false;
"""
_PAGE = """<!doctype html>
<html lang="en"><meta charset="utf-8"><title>benchseal</title>
<meta name="viewport" content="width=device-width"><meta name="color-scheme" content="light dark">
<main hidden style="font: 1rem/1.5 system-ui; max-width: 36rem; margin: 4rem auto; padding: 0 1rem">
<h1>{title}</h1>
<p>For a new sign-in link, run <code>benchseal serve --link</code> on the server's machine.
If you gave the server a password of your own, you can also <a href="/">sign in with that</a>.</p>
</main>
<script type="module">{script}</script>
"""


class SingleUseCodes:
    """Random codes, each of which is accepted once, for one purpose, until it expires."""

    def __init__(self) -> None:
        self._expiries: dict[tuple[str, str], float] = {}

    def issue(self, purpose: str, seconds: float) -> str:
        """Make a code, and forget those that have expired."""
        now, code = time.monotonic(), secrets.token_hex(16)
        self._expiries = {key: expiry for key, expiry in self._expiries.items() if expiry > now}
        self._expiries[purpose, code] = now + seconds
        return code

    def redeem(self, purpose: str, code: str) -> bool:
        """Use a code up, and say whether it was valid."""
        return self._expiries.pop((purpose, code), -math.inf) > time.monotonic()


class AccessControl:
    """ASGI middleware that refuses foreign hosts and origins, and signs the owner's browser in.

    `host_names` are the server's names besides localhost and IP addresses. `origins` are other sites whose
    pages may call it, such as a TLS proxy's address. Their names count as the server's too.
    """

    def __init__(
        self,
        app: ASGIApp,
        password: str,
        identity_key: str,
        host_names: Collection[str] = (),
        origins: Collection[str] = (),
    ) -> None:
        self._app, self._identity_key, self._origins = app, identity_key, origins
        self._encoded_password = base64.b64encode(password.encode())
        self._host_names = {"localhost", *(name.lower() for name in host_names)}
        self._host_names |= {name for origin in origins if (name := urlsplit(origin).hostname)}
        self._codes = SingleUseCodes()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_unframeable(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message)["X-Frame-Options"] = "DENY"
            await send(message)

        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        refusal = self._refusal(Headers(scope=scope))
        if scope["type"] == "websocket":
            if refusal:
                return await send({"type": "websocket.close", "code": 1008})
            return await self._app(scope, receive, send)
        handler: ASGIApp
        if refusal:
            handler = PlainTextResponse(refusal, HTTPStatus.FORBIDDEN)
        else:
            handler = self._own_response(Request(scope)) or self._app
        return await handler(scope, receive, send_unframeable)

    def _refusal(self, headers: Headers) -> str | None:
        """Say why a request's Host or Origin is refused, or None if both are fine."""
        host, origin = headers.get("host", ""), headers.get("origin")
        if not self._is_own_host(host):
            problem = "This server does not answer to that host name."
        elif origin is not None and origin not in (f"http://{host}", f"https://{host}", *self._origins):
            problem = "This server does not answer pages of another origin."
        else:
            return None
        return (
            f"{problem} To allow it, start the server with its address, such as https://bench.example.org, "
            "in PREFECT_SERVER_CORS_ALLOWED_ORIGINS."
        )

    def _is_own_host(self, host: str) -> bool:
        """Whether a Host header is safe from DNS rebinding. Any port will do, since a tunnel changes it."""
        try:
            name = urlsplit(f"//{host}").hostname or ""
            if name not in self._host_names:
                ipaddress.ip_address(name)
        except ValueError:
            return False
        return True

    def _own_response(self, request: Request) -> Response | None:
        """Answer the routes for identity, signing in and tickets. None leaves the request to Prefect."""
        method, path = request.method, request.scope["path"]
        if (method, path) == ("GET", IDENTITY_ROUTE):
            return _text(identity_proof(self._identity_key, request.query_params.get("challenge", "")))
        if (method, path) == ("GET", SIGN_IN_ROUTE):
            return _page("This link has been used, or has expired", _SIGN_IN_SCRIPT, HTTPStatus.OK)
        if (method, path) == ("POST", SIGN_IN_ROUTE):
            valid = self._codes.redeem(SIGN_IN_ROUTE, request.headers.get("x-code", ""))
            return _text(self._encoded_password.decode()) if valid else _unauthorized()
        if (method, path) == ("POST", NEW_CODE_ROUTE):
            seconds = math.inf if "lasting" in request.query_params else CODE_MINUTES * 60
            return self._new_code(request, SIGN_IN_ROUTE, seconds)
        if path.startswith(links.ROUTE + "/"):
            return self._guard_report(request, path)
        return None

    def _guard_report(self, request: Request, path: str) -> Response | None:
        """Let a request with the password or a ticket through (None), and send a browser for a ticket."""
        if "new-ticket" in request.query_params:
            return self._new_code(request, path, _TICKET_SECONDS)
        if self._has_password(request) or self._codes.redeem(path, request.query_params.get("ticket", "")):
            return None
        return _page("This browser is not signed in", _TICKET_SCRIPT, HTTPStatus.UNAUTHORIZED)

    def _new_code(self, request: Request, purpose: str, seconds: float) -> Response:
        return _text(self._codes.issue(purpose, seconds)) if self._has_password(request) else _unauthorized()

    def _has_password(self, request: Request) -> bool:
        given = request.headers.get("authorization", "").encode()
        return hmac.compare_digest(given, b"Basic " + self._encoded_password)


def _text(body: str) -> Response:
    return PlainTextResponse(body, headers=_NO_STORE)


def _unauthorized() -> Response:
    return PlainTextResponse("Unauthorized", HTTPStatus.UNAUTHORIZED)


def _page(failure_title: str, script: str, status: HTTPStatus) -> Response:
    """Make a page that runs `script`, and shows its text only if the script cannot lead on."""
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = (
        f"default-src 'none'; connect-src 'self'; style-src 'unsafe-inline'; script-src 'sha256-{digest}'"
    )
    headers = {**_NO_STORE, "Content-Security-Policy": policy}
    return HTMLResponse(_PAGE.format(title=failure_title, script=script), status, headers)
