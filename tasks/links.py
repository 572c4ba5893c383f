"""Links to pages that `serve` shows. A flow run tells the server of its store, or uploads a page.

Both are kept as inputs of the flow run, and go when it is deleted. A link is relative, so it holds under
whatever name and port the UI is reached. There is none unless the server can really show the page.
"""

import contextlib
import json
from collections.abc import Callable
from urllib.parse import quote

import httpx
from prefect import runtime
from prefect.client.orchestration import SyncPrefectClient
from prefect.exceptions import ObjectNotFound

from benchseal.store.folder import Store
from benchseal.tasks import delivery

ROUTE = "/reports"
PROBE = "/benchseal/reports"  # under the API: whether a page is there, without the page
STORE_INPUT = "benchseal-store"
PAGE_INPUT = "benchseal-page"
PAGE = "page.html"
HISTORY = "history.html"


def in_store(store: Store, key: str, api: delivery.BestEffortClient) -> str | None:
    """Tell the server of the store, and return a link to a run's file or `NAME/history.html`, or None."""
    return _offer(STORE_INPUT, lambda: store.location, key, api)


def upload_page(page: Callable[[], str], api: delivery.BestEffortClient) -> str | None:
    """Upload a page that is in no store, and return its link or None. It replaces the flow run's last."""
    return _offer(PAGE_INPUT, page, PAGE, api)


def _offer(name: str, value: Callable[[], str], key: str, api: delivery.BestEffortClient) -> str | None:
    run = runtime.flow_run.id
    path = f"/{run}/{quote(key)}"

    def offer(client: SyncPrefectClient) -> str:
        client.request("GET", PROBE)  # type: ignore[arg-type]
        with contextlib.suppress(ObjectNotFound, httpx.HTTPStatusError):  # there is one after a Retry
            client.delete_flow_run_input(run, name)
        client.create_flow_run_input(run, name, json.dumps(value()))
        client.request("GET", PROBE + path)  # type: ignore[arg-type]
        return ROUTE + path

    return api.attempt(offer)
