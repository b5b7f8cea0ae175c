"""Any exception as an error in OpenAI's shape."""

import logging
import traceback
from typing import Any

from pydantic import ValidationError
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse

from speechconf.errors import AudioError, DataError, UsageError

logger = logging.getLogger(__name__)

_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 408: {"Connection": "close"}, 429: {"Retry-After": "1"}}


class Refusal(Exception):
    def __init__(self, status: int, message: str, code: str | None = None, param: str | None = None) -> None:
        super().__init__(message)
        self.status, self.code, self.param = status, code, param

    @property
    def record(self) -> dict[str, Any]:
        kind = {429: "rate_limit_error", 500: "server_error"}.get(self.status, "invalid_request_error")
        message = str(self).encode(errors="backslashreplace").decode()  # JSON can bring in lone surrogates.
        return {"message": message, "type": kind, "param": self.param, "code": self.code}

    @property
    def response(self) -> JSONResponse:
        return JSONResponse({"error": self.record}, self.status, _HEADERS.get(self.status))


def refusal_for(error: Exception) -> Refusal:
    match error:
        case Refusal():
            return error
        case HTTPException():
            return Refusal(error.status_code, error.detail)
        case ValidationError():
            return _invalid(error)
        case AudioError():  # Its cause has the reason without the name of the temporary file.
            return Refusal(400, f"Cannot read the file: {error.__cause__ or error}", "invalid_audio", "file")
        case UsageError() | DataError():
            return Refusal(400, str(error), "invalid_value")
    # The message may quote a transcript, so only the type and the place are logged.
    logger.error("%s in a request:\n%s", type(error).__name__, "".join(traceback.format_tb(error.__traceback__)))
    return Refusal(500, "The server failed on this request. Its log has the place.")


def _invalid(error: ValidationError) -> Refusal:
    first = error.errors()[0]
    param = ".".join(part for part in first["loc"] if isinstance(part, str)) or None
    if first["type"] == "extra_forbidden":
        return Refusal(400, f"This server does not support {param}. Leave it out.", "unsupported_parameter", param)
    return Refusal(400, f"{param or 'The request'}: {first['msg']}.", "invalid_value", param)
