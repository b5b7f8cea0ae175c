"""`speechconf serve`"""

import os
from importlib.util import find_spec
from typing import Annotated

import typer

from speechconf.cli import shared
from speechconf.errors import UsageError
from speechconf.options import DEFAULT_MODEL
from speechconf.server.limits import Limits
from speechconf.system import progress

_EXTRA = "prometheus_client", "python_multipart", "starlette", "uvicorn", "websockets"
_LIMITS = Limits()


def serve(
    model: shared.ModelOption = DEFAULT_MODEL,
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="Any but this machine's own needs a key in SPEECHCONF_API_KEY.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(metavar="N", min=0, max=65535, help="0 takes a free one.")] = 8000,
    allow_host: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A name by which clients reach it, as through a proxy.")
    ] = None,
    max_upload_mb: Annotated[float, typer.Option(metavar="X", min=0, help="Of one request.")] = _LIMITS.upload_mb,
    max_minutes: Annotated[
        float, typer.Option(metavar="X", min=0, help="Of audio, in one request or WebSocket.")
    ] = _LIMITS.audio_minutes,
    max_requests: Annotated[int, typer.Option(metavar="N", min=1, help="Uploads at once.")] = _LIMITS.requests,
    max_sockets: Annotated[int, typer.Option(metavar="N", min=0, help="WebSockets at once.")] = _LIMITS.sockets,
    device: shared.DeviceOption = "auto",
    precision: shared.PrecisionOption = "auto",
    threads: shared.ThreadsOption = None,
) -> None:
    """Serve OpenAI's transcription API, and a page for the browser."""
    if not all(map(find_spec, _EXTRA)):
        raise UsageError('The server is an extra. In the folder of speechconf, run: pip install ".[server]"')
    from speechconf.pipeline.loading import load
    from speechconf.server import running
    from speechconf.server.access import KEY_VARIABLE, Access
    from speechconf.server.service import Service

    access = Access(host, os.environ.get(KEY_VARIABLE, "").strip(), allow_host or ())
    with running.listen(host, port) as listener:
        recognizer = load(model, device=device, precision=precision, threads=threads)
        service = Service(recognizer, Limits(max_upload_mb, max_minutes, max_requests, max_sockets))
        address = f"[{host}]" if ":" in host else host
        progress.note(f"Serving {service.model_name} at http://{address}:{listener.getsockname()[1]}")
        running.serve(service, access, listener)
