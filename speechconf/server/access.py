"""Who may call the server: the checks of Host, Origin and the API key."""

import hmac
import ipaddress
from collections.abc import Collection
from dataclasses import dataclass, field
from urllib.parse import unquote

from starlette.requests import HTTPConnection

from speechconf.errors import UsageError
from speechconf.server.refusals import Refusal

KEY_VARIABLE = "SPEECHCONF_API_KEY"
# A browser cannot set a WebSocket's headers, so OpenAI's clients put the key in a subprotocol.
_KEY_PROTOCOL = "openai-insecure-api-key."


@dataclass(frozen=True, slots=True)
class Access:
    """`address` is the one that the server listens on, and `names` are further values of Host to accept."""

    address: str = "127.0.0.1"
    key: str | None = field(default=None, repr=False)
    names: Collection[str] = ()

    def __post_init__(self) -> None:
        if not self.key and not _is_loopback(self.address):
            raise UsageError(f"Other machines can reach {self.address!r}, so it needs a key. Set {KEY_VARIABLE}.")

    def check_site(self, connection: HTTPConnection) -> None:
        """Another site's page shows in Origin, or in Host if it has pointed its own name at this machine."""
        host, origin = connection.headers.get("host", "").lower(), connection.headers.get("origin")
        # A public server goes by names that it cannot know, and has its key to protect it.
        takes_any_name = not self.names and not _is_loopback(self.address)
        if not (takes_any_name or _is_loopback(_name(host)) or _name(host) in map(_name, self.names)):
            raise Refusal(403, "The server does not answer to this Host. --allow-host adds a name.", "invalid_host")
        if origin is not None and origin.lower() not in (f"http://{host}", f"https://{host}"):
            raise Refusal(403, "Pages of other sites may not call this server.", "invalid_origin")

    def check_key(self, connection: HTTPConnection) -> None:
        if not self.key:
            return
        scheme, _, bearer = connection.headers.get("authorization", "").partition(" ")
        protocols = connection.scope.get("subprotocols", ())
        given = [unquote(one.removeprefix(_KEY_PROTOCOL)) for one in protocols if one.startswith(_KEY_PROTOCOL)]
        given += [bearer.strip()] if scheme.lower() == "bearer" else []
        if not any(hmac.compare_digest(one.encode(), self.key.encode()) for one in given):
            raise Refusal(401, "The API key is missing or wrong.", "invalid_api_key")


def _name(host: str) -> str:
    """Without the port, or the brackets of an IPv6 address."""
    name, _, port = host.rpartition(":")
    return (name if name and port.isdigit() else host).lower().strip("[]")


def _is_loopback(name: str) -> bool:
    try:
        return name == "localhost" or ipaddress.ip_address(name).is_loopback
    except ValueError:
        return False
