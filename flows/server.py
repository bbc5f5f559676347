"""An in-process Prefect server, used when none is configured."""

import contextvars
import secrets
import socket
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Thread
from typing import Any

from filelock import FileLock
from prefect import settings
from prefect.events.worker import EventsWorker
from prefect.logging.handlers import APILogWorker


@contextmanager
def prefect_server(*, schedules: bool = False) -> Iterator[None]:
    """Use the configured Prefect server, or start one in this process. It runs schedules only if `schedules` is true.

    Prefect's ephemeral server is a subprocess that starts more slowly, outlives a killed flow and has no
    authentication. This server requires a random password that is kept in memory only.
    """
    current = settings.get_current_settings()
    if current.api.url:
        yield
        return
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url, password = f"http://127.0.0.1:{listener.getsockname()[1]}", f"pulsecheck:{secrets.token_urlsafe()}"
        overrides: dict[Any, Any] = {
            settings.PREFECT_API_URL: f"{url}/api",
            settings.PREFECT_API_AUTH_STRING: password,
            settings.PREFECT_SERVER_API_AUTH_STRING: password,
            settings.PREFECT_SERVER_CORS_ALLOWED_ORIGINS: url,
            settings.PREFECT_UI_ENABLED: False,
            settings.PREFECT_API_BLOCKS_REGISTER_ON_START: False,
        }
        with settings.temporary_settings(overrides):
            import uvicorn
            from prefect.server.api.server import create_app

            app = create_app(ephemeral=not schedules, final=True, ignore_cache=True)
            server = uvicorn.Server(uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=2))
            thread = Thread(target=contextvars.copy_context().run, args=(server.run, [listener]), daemon=True)
            current.home.mkdir(parents=True, exist_ok=True)
            with FileLock(current.home / "pulsecheck.lock"):  # Serialise database creation.
                path = list(sys.path)
                thread.start()
                while not server.started:
                    if not thread.is_alive():
                        raise OSError(f"Prefect's server did not start. Is its database in {current.home} damaged?")
                    time.sleep(0.02)
                sys.path[:] = path  # Migrations prepend the working directory, which workers would inherit.
            try:
                yield
            finally:
                EventsWorker.drain_all(timeout=10)
                APILogWorker.drain_all(timeout=10)
                server.should_exit = True
                thread.join(10)
