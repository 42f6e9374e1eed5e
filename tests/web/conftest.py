import os
import shutil
import threading
from contextlib import ExitStack
from pathlib import Path

import httpx
import pytest
from playwright.sync_api import sync_playwright

from stream_learn.web.following import Follower
from stream_learn.web.service import listen
from tests.support import free_port, until


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium") or shutil.which("google-chrome")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(
            "Pages are tested in Chromium, and there is none."
        )
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def page(browser):
    """A page that fails the test if it asks anything of another host, or has `errors` left at the end."""
    page, outside = browser.new_context().new_page(), []
    page.context.set_default_timeout(120_000)
    page.errors = []
    page.on("console", lambda line: line.type == "error" and page.errors.append(line.text))
    page.on("pageerror", lambda error: page.errors.append(error.message))
    page.route(
        lambda url: not url.startswith(("file:", "http://127.0.0.1:")),
        lambda route: (outside.append(route.request.url), route.abort()),
    )
    yield page
    page.context.close()
    assert (page.errors, outside) == ([], [])


@pytest.fixture
def serving():
    """Serves a model on a real port until the test ends, and gives a client for it."""
    stop = threading.Event()

    def answers(client):
        try:
            return client.get("/health")
        except httpx.ConnectError:
            return False

    def start(path, label=None, *, token=None, threshold=None, **more):
        port, follower = free_port(), Follower(Path(path), label, threshold, allow_pickle=False, **more)
        thread = threading.Thread(target=listen, args=(follower, "127.0.0.1", port, token, stop))
        thread.start()
        stack.callback(follower.close)
        stack.callback(thread.join)
        stack.callback(stop.set)
        client = httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=120, trust_env=False)
        stack.callback(client.close)
        until(lambda: answers(client))
        client.follower = follower
        return client

    with ExitStack() as stack:
        yield start
