"""The HTTP listener: liveness and readiness probes, and Prometheus metrics."""
import contextlib
import http.client
import re
import resource
import socket
import subprocess
import time
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

from harness import ROOT, SANITIZED, TIMEOUT, wait_until

HTTP_FLAGS = ("--http", "127.0.0.1:0")


@pytest.fixture
def server(make_server):
    return make_server(*HTTP_FLAGS, config="[pool io]\nthreads = 3\n")


def get_http_port(server):
    return int(re.search(r"url=http://127.0.0.1:(\d+)", server.read_log()).group(1))


def request_path(server, path, method="GET"):
    connection = http.client.HTTPConnection("127.0.0.1", get_http_port(server), timeout=TIMEOUT)
    with contextlib.closing(connection):
        connection.request(method, path)
        response = connection.getresponse()
        return response.status, response.read().decode()


def test_only_the_three_endpoints_are_served(server):
    assert request_path(server, "/healthz") == (200, "ok\n")
    assert request_path(server, "/readyz?verbose") == (200, "ready\n")
    assert request_path(server, "/metrics", "HEAD") == (200, "")
    assert request_path(server, "/")[0] == 404
    assert request_path(server, "/healthz", "POST")[0] == 405


def test_idle_or_malformed_client_does_not_block_probes(server):
    address = ("127.0.0.1", get_http_port(server))
    with socket.create_connection(address), socket.create_connection(address) as malformed:
        malformed.sendall(b"GET /%\xff%0 HTTP/9\r\n\0\r\n\r\n")
        assert request_path(server, "/healthz")[0] == 200


def test_port_in_use_fails_startup(server, make_server):
    other = make_server("--http", f"127.0.0.1:{get_http_port(server)}", start=False)
    process = subprocess.run(other.get_argv(), env=other.env, capture_output=True, text=True,
                             timeout=TIMEOUT)
    assert process.returncode == 1
    assert "Address already in use; check --http" in process.stderr


@pytest.mark.parametrize("trigger", ["signal", "call"])
def test_draining_server_is_alive_but_not_ready(make_server, latch, trigger):
    server = make_server(*HTTP_FLAGS, "--grace", "1h")
    server.cli.wait_for_state(server.cli("submit", "--", *latch.command), "running")
    if trigger == "signal":
        server.process.terminate()
    else:
        server.cli("shutdown")
    wait_until(lambda: request_path(server, "/readyz") == (503, "not ready: draining\n"))
    assert request_path(server, "/healthz")[0] == 200
    assert "\nfarpool_ready 0\n" in request_path(server, "/metrics")[1]
    latch.release()


def test_readiness_tracks_write_failures_without_client_traffic(server, cli):
    original_limit = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (4096, original_limit[1]))
    cli.expect_failure("submit", "sum", 1)
    assert request_path(server, "/readyz") == (503, "not ready: the store cannot write\n")
    assert request_path(server, "/healthz")[0] == 200
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, original_limit)
    wait_until(lambda: request_path(server, "/readyz")[0] == 200, "the store to retry the write")


def test_full_store_is_not_ready(make_server):
    server = make_server(*HTTP_FLAGS, "--max-store", "1MiB")
    handle = server.cli("submit", "--", "head", "-c", 2000000, "/dev/zero")
    wait_until(lambda: request_path(server, "/readyz") == (503, "not ready: the store is full\n"))
    server.cli.wait_for_state(handle, "succeeded")
    server.cli("forget", handle)
    assert request_path(server, "/readyz")[0] == 200


def test_metrics_are_per_pool_and_contain_no_task_data(server, cli, latch):
    cli("call", "--pool", "io", "sleep", 20)
    cli.expect_failure("call", "--pool", "io", "sum", "private", code=1)
    cli.wait_for_state(cli("submit", "--label", "private", "--", *latch.command), "running")
    text = request_path(server, "/metrics")[1]
    values = {(sample.name, *sorted(sample.labels.values())): sample.value
              for family in text_string_to_metric_families(text) for sample in family.samples}
    assert values["farpool_pool_completed_total", "io"] == 2
    assert values["farpool_pool_failed_total", "io"] == 1
    assert values["farpool_pool_max_threads", "io"] == 3
    assert values["farpool_pool_active_tasks", "default"] == 1
    assert values["farpool_pool_wait_seconds_count", "io"] == 2
    assert values["farpool_pool_run_seconds_bucket", "+Inf", "io"] == 2
    assert values["farpool_pool_run_seconds_bucket", "0.016384", "io"] <= 1
    assert values["farpool_pool_run_seconds_sum", "io"] >= 0.02
    assert "private" not in text

    page = (ROOT / "docs" / "configuration.md").read_text()
    assert set(re.findall(r"# TYPE (\w+)", text)) == set(re.findall(r"`(farpool_\w*[a-z])`", page))


@pytest.mark.skipif(SANITIZED, reason="a sanitizer may have a thread of its own")
def test_no_thread_wakes_in_an_idle_server(server, cli):
    cli("await", cli("submit", "sum", 1))
    request_path(server, "/metrics")

    def read_context_switches():
        statuses = Path(f"/proc/{server.process.pid}/task").glob("*/status")
        return sorted(line for path in statuses for line in path.read_text().splitlines()
                      if "ctxt_switches" in line)

    def is_idle_for_interval():
        before = read_context_switches()
        time.sleep(1.2)
        return read_context_switches() == before
    wait_until(is_idle_for_interval, "every thread to sleep")
