"""Serving the console."""

import ssl
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Thread

from cheroot.ssl.builtin import BuiltinSSLAdapter
from cheroot.wsgi import Server

from ...errors import SettingsError, StreamverError
from ...settings import Settings
from ..mqtt.broker import secret
from .app import create_app, in_url
from .site import Site

_MAX_HEADER_BYTES = 16 << 10


@contextmanager
def serving(load_settings: Callable[[], Settings], port: int | None = None) -> Iterator[str]:
    """Serve from threads, and yield the address."""
    site = Site(load_settings)
    web = site.settings.web
    server = Server(
        (web.host, web.port if port is None else port), create_app(site), server_name="streamver"
    )
    server.max_request_header_size = _MAX_HEADER_BYTES
    if web.cert_file:
        try:
            key = web.key_file and str(secret(web.key_file))
            server.ssl_adapter = BuiltinSSLAdapter(str(secret(web.cert_file)), key or None)
        except (OSError, ssl.SSLError) as error:
            raise SettingsError(f"cannot load the certificate that [web] names: {error}") from error
    site.records()
    site.follow_doors()
    try:
        server.prepare()
    except (OSError, OverflowError) as error:
        raise StreamverError(f"the console cannot listen: {error}") from error
    Thread(target=server.serve, daemon=True).start()
    try:
        name = in_url((*web.names, web.host)[0])
        yield f"{'https' if web.cert_file else 'http'}://{name}:{server.bind_addr[1]}/"
    finally:
        server.stop()
