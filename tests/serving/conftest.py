"""Real servers on loopback, in a thread or in their own process."""

import queue
import subprocess
import sys
import threading
import time
from contextlib import ExitStack
from pathlib import Path

import httpx
import openai
import pytest
from prometheus_client.parser import text_string_to_metric_families

from aram_integrations import Chunk, Engine, Reply
from aram_integrations.options import Options
from aram_integrations.serving.limits import LimitOptions
from aram_integrations.serving.server import base_url, create_server, listen

GOLDEN = str(Path(__file__).parents[1] / "golden" / "llada")


class Puppet:
    """A backend that leaves each request waiting until the test answers it."""

    def __init__(self):
        self._submitted = queue.Queue()

    def submit(self, request, job):
        self._submitted.put((request, job))

    def take(self):
        return self._submitted.get(timeout=30)

    def is_idle(self):
        return self._submitted.empty()

    @staticmethod
    def finish(job, text="done", **fields):
        usual = {"finish_reason": "stop", "input_tokens": 3, "output_tokens": 1, "report": {}}
        job.send(Chunk(text=text, reply=Reply(text=text, **usual | fields)))


class Served:
    """A running server, and the clients that reach it."""

    def __init__(self, url, key=None):
        self.url = url
        self.http = httpx.Client(base_url=url.removesuffix("/v1"), timeout=60, trust_env=False)
        self.openai = openai.OpenAI(base_url=url, api_key=key or "unused", max_retries=0)
        self.engine = Engine(base_url=url, api_key=key)

    def post(self, content="Who built the kiln?", **fields):
        body = {"messages": [{"role": "user", "content": content}]} | fields
        return self.http.post("/v1/chat/completions", json=body)

    def metric(self, name, **labels):
        families = text_string_to_metric_families(self.http.get("/metrics").text)
        samples = (sample for family in families for sample in family.samples)
        return sum(s.value for s in samples if (s.name, s.labels) == (name, labels))

    def wait_for_in_flight(self, count):
        wait_until(lambda: self.metric("aram_requests_in_flight") == count)

    def use_puppet(self):
        self.service.backend = puppet = Puppet()
        return puppet

    def close(self):
        self.http.close()
        self.openai.close()


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "The condition never came true."
        time.sleep(0.02)


def _in_thread(stack, model=GOLDEN, limits=None, **options):
    options = Options(model=model, **{"max_tokens": 8} | options)
    listener = stack.enter_context(listen("127.0.0.1", 0, options))
    server = create_server(options, LimitOptions(**limits or {}))
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    thread.start()
    stack.callback(thread.join, 30)
    stack.callback(vars(server).update, should_exit=True, force_exit=True)
    served = Served(base_url(listener), options.api_key and options.api_key.get_secret_value())
    served.service = server.config.app.state.service
    stack.callback(served.close)
    return served


@pytest.fixture(autouse=True)
def _no_key_from_outside(monkeypatch):
    monkeypatch.delenv("ARAM_API_KEY", raising=False)


@pytest.fixture
def golden():
    return GOLDEN


@pytest.fixture
def eventually():
    return wait_until


@pytest.fixture
def serve():
    """Start a server of the test's own: `serve(model, limits={...}, **options)`."""
    with ExitStack() as stack:
        yield lambda *args, **options: _in_thread(stack, *args, **options)


@pytest.fixture(scope="module")
def server():
    """A shared server on the tiny random model, for tests that change nothing in it."""
    with ExitStack() as stack, pytest.MonkeyPatch.context() as patch:
        patch.delenv("ARAM_API_KEY", raising=False)
        yield _in_thread(stack)


@pytest.fixture
def command(tmp_path):
    """Run `aram serve` with these flags, in its own process."""
    log = tmp_path / "serve.log"

    def start(*flags):
        main = "import sys; from aram_integrations.cli import main; sys.exit(main())"
        words = [sys.executable, "-c", main, "serve", "--model", GOLDEN, "--port", "0", *flags]
        output = stack.enter_context(log.open("w"))
        process = stack.enter_context(subprocess.Popen(words, stdout=output, stderr=output))
        stack.callback(process.terminate)
        wait_until(lambda: "Serving at " in log.read_text() or process.poll() is not None, 300)
        assert process.poll() is None, log.read_text()
        served = Served(log.read_text().partition("Serving at ")[2].split()[0])
        served.process, served.log = process, log
        stack.callback(served.close)
        return served

    with ExitStack() as stack:
        yield start
