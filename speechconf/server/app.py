"""The routes."""

from pathlib import Path
from typing import Any, NoReturn

from prometheus_client.exposition import choose_encoder
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, JSONResponse, Response
from starlette.routing import Route, Router, WebSocketRoute
from starlette.types import Receive, Scope, Send

from speechconf.server.access import Access
from speechconf.server.downloads import FORMATS, download
from speechconf.server.guard import Guard
from speechconf.server.realtime.connection import realtime
from speechconf.server.service import Service
from speechconf.server.uploads import Transcriptions

_PAGE = Path(__file__).with_name("page")
# The system's own table can be wrong, and a browser then refuses the scripts.
_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}


def create_app(service: Service, access: Access) -> Guard:
    routes = [
        Route("/v1/audio/transcriptions", Transcriptions(), methods=["POST"], name="transcriptions"),
        WebSocketRoute("/v1/realtime", realtime),
        Route("/v1/models", models),
        Route("/v1/models/{name:path}", model),
        Route("/health", health),
        Route("/metrics", metrics),
        Route("/render", download, methods=["POST"]),
        Route("/settings", settings),
        Route("/", page),
        Route("/page/{name}", page),
    ]
    return Guard(Router(routes, redirect_slashes=False, default=_not_found), service, access)


async def models(request: Request) -> Response:
    return JSONResponse({"object": "list", "data": [_model_record(request.app.service)]})


async def model(request: Request) -> Response:
    return JSONResponse(_model_record(request.app.service))


def _model_record(service: Service) -> dict[str, Any]:
    return {"id": service.model_name, "object": "model", "created": 0, "owned_by": "speechconf"}


async def health(request: Request) -> Response:
    return JSONResponse({"status": "ok"})


async def metrics(request: Request) -> Response:
    encode, media_type = choose_encoder(request.headers.get("accept", ""))
    return Response(encode(request.app.service.registry), media_type=media_type)


async def settings(request: Request) -> Response:
    """What the page offers."""
    service = request.app.service
    offered = {"model": service.model_name, "languages": list(service.recognizer.languages), "formats": FORMATS}
    return JSONResponse(offered | {"max_upload_bytes": service.limits.upload_bytes})


async def page(request: Request) -> Response:
    files = {path.name: path for path in _PAGE.iterdir() if path.suffix in _MEDIA_TYPES}
    if not (path := files.get(request.path_params.get("name", "index.html"))):
        raise HTTPException(404)
    return FileResponse(path, media_type=_MEDIA_TYPES[path.suffix])


async def _not_found(scope: Scope, receive: Receive, send: Send) -> NoReturn:
    raise HTTPException(404, f"This server has no {scope['path']}. It transcribes at /v1/audio/transcriptions.")
