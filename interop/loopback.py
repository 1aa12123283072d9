"""An HTTP server on loopback, for the length of a `with` block."""

import itertools
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

_RESERVED_PORTS = itertools.count(20000)


def reserved_port() -> int:
    """A port that no connection takes while its server is down. The suite has a network of its own, so it is free."""
    return next(_RESERVED_PORTS)


@contextmanager
def serving(handler: type[BaseHTTPRequestHandler], port: int = 0) -> Iterator[str]:
    """Gives the server's origin. Port 0 takes any free one."""
    with ThreadingHTTPServer(("127.0.0.1", port), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
