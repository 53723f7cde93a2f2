"""How every part of the package reaches Redis, and what its errors mean. See docs/fleet.md."""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any
from urllib.parse import unquote, urlsplit

TIMEOUT_SECONDS = 5
SENTINEL_PORT = 26379
_SENTINEL_URL = re.compile(
    r"(?P<scheme>rediss?)\+sentinel://(?P<login>[^/?#]*@)?(?P<hosts>[^/?#@]+)"
    r"/(?P<service>[^/?#@]+)(?P<rest>(/\d*)?(\?.*)?)"
)
# An @ past the host means that a / or # in the password has cut the login short.
_CUT_LOGIN = re.compile(r"rediss?://[^/?#]*(/[^?]*|\?[^=]*|.*#.*)@")
# A URL is often shared with other code. These of its options would change the shape of replies,
# or repeat a command that is not safe to repeat.
_IGNORED_OPTIONS = {
    "decode_responses",
    "encoding",
    "legacy_responses",
    "protocol",
    "retry_on_error",
    "retry_on_timeout",
}
# By their text, since redis-py's classes for them differ between versions, and inside scripts.
_DEMOTED = re.compile(r"read only (replica|slave)|Link with MASTER is down|UNBLOCKED|NOREPLICAS")
_LASTING = re.compile(r"NOPERM|WRONGTYPE|DENIED|DB index|unknown command|user executing the script")
# Redis lets a script that has begun to write go on, even when it is full.
_SET_WHEN_FULL = """
if redis.call('EXISTS', KEYS[1]) == 0 then
  redis.call('DEL', KEYS[1])
  redis.call('SET', KEYS[1], unpack(ARGV))
end
"""


def connect(url: str) -> tuple[Any, Any]:
    """A client that connects on first use and follows failovers, and the module of its errors.

    It never repeats a command: its callers know which are safe to repeat.
    """
    try:
        import redis
    except ModuleNotFoundError:
        raise ModuleNotFoundError(
            "serving on Redis needs the serving extra: in a clone, pip install '.[serving]'"
        ) from None
    if not isinstance(url, str):
        raise TypeError(f"expected a Redis URL as a str, got a {type(url).__name__}")
    try:
        client = _client(*_parse(url))
    except (ValueError, TypeError, redis.RedisError):  # its message may quote part of a password
        raise ValueError(
            "expected a URL such as redis://:password@host:6379/0 or "
            "redis+sentinel://:password@host1,host2/service/0, with its password "
            "percent-encoded, and only options that redis-py knows"
        ) from None
    return client, redis.exceptions


def is_demoted(error: Exception) -> bool:
    """Whether the server refused a command, without running it, for not being the primary."""
    return bool(_DEMOTED.search(cause(error)))


def refusal(error: Exception) -> ValueError | None:
    """What to end with, for an error that no wait would mend."""
    from redis import exceptions

    if isinstance(error, exceptions.AuthenticationError):  # redis-py calls it a lost connection
        return ValueError(f"Redis refused the login: {error}")
    if isinstance(error, exceptions.NoPermissionError):
        return ValueError(f"Redis refused a command: NOPERM {cause(error)}")
    if "EXEC without MULTI" in str(error):  # redis-py drops the refusal of MULTI itself
        return ValueError("Redis refused a command: NOPERM this login has no permissions for MULTI")
    if isinstance(error, exceptions.AskError):
        return ValueError("this Redis is part of a Redis Cluster, which is not supported")
    if _LASTING.search(cause(error)):
        return ValueError(f"Redis refused a command: {cause(error):.300}")
    return None


def cause(error: Exception) -> str:
    """Without the failed command, which a pipeline quotes whole."""
    return str(error).rpartition(" of pipeline caused error: ")[2]


def set_when_full(client: Any, key: str, value: bytes, seconds: int | None = None) -> None:
    """SET NX past `maxmemory`, for the few keys without which nobody would free that memory."""
    from redis.exceptions import OutOfMemoryError

    with suppress(OutOfMemoryError):  # from a server that holds scripts to the limit too
        client.eval(_SET_WHEN_FULL, 1, key, value, *(("EX", seconds) if seconds else ()))


def _parse(url: str) -> tuple[dict[str, Any], Callable[[], tuple[str, int]] | None]:
    """A pool's options, and for a Sentinel URL the function that finds the primary."""
    found = _SENTINEL_URL.fullmatch(url)
    if not found:
        return _options(url), None
    scheme, login, hosts, service, rest = found.group("scheme", "login", "hosts", "service", "rest")
    options = _options(f"{scheme}://{login or ''}primary{rest}")  # found anew for each connection
    own_login = {name: options.pop(f"sentinel_{name}", None) for name in ("username", "password")}
    sentinels = []
    for address in (urlsplit(f"//{host}") for host in hosts.split(",")):
        if not address.hostname:
            raise ValueError
        place = {"host": address.hostname, "port": address.port or SENTINEL_PORT, "db": 0}
        sentinels.append(_client(options | own_login | place, None))
    return options, partial(_ask_sentinels, sentinels, unquote(service))


def _options(url: str) -> dict[str, Any]:
    from redis.backoff import NoBackoff
    from redis.connection import parse_url
    from redis.retry import Retry

    if _CUT_LOGIN.match(url):
        raise ValueError
    stated = parse_url(url)  # type: ignore[no-untyped-call]
    return {
        "socket_timeout": TIMEOUT_SECONDS,
        "socket_connect_timeout": TIMEOUT_SECONDS,
        "max_connections": 2**31,  # redis-py 8 would refuse a 101st thread, not queue it
        **{name: value for name, value in stated.items() if name not in _IGNORED_OPTIONS},
        "protocol": 2,
        "retry": Retry(NoBackoff(), 0),
    }


def _client(options: dict[str, Any], find_primary: Callable[[], tuple[str, int]] | None) -> Any:
    import redis

    base: Any = options.get("connection_class", redis.Connection)
    failures = 0

    class Connection(base):  # type: ignore[misc]
        """Once one of a client's connections has lost the primary, all of them connect anew."""

        known_failures = 0

        def connect(self) -> None:  # the pool calls it before each use
            if self.known_failures != failures:
                self.known_failures = failures
                self.disconnect()
            super().connect()

        def _connect(self) -> Any:
            if find_primary:
                self.host, self.port = find_primary()
            return super()._connect()

        def read_response(self, *args: Any, **kwargs: Any) -> Any:
            nonlocal failures
            try:
                return super().read_response(*args, **kwargs)
            except redis.RedisError as error:
                failures += is_demoted(error) or not isinstance(error, redis.ResponseError)
                raise

    options = options | {"connection_class": Connection}
    pool = redis.ConnectionPool(**options)
    Connection(**pool.connection_kwargs)  # an unknown option fails here, and not in some thread
    client = redis.Redis(connection_pool=pool)
    client.auto_close_connection_pool = True
    return client


def _ask_sentinels(sentinels: list[Any], service: str) -> tuple[str, int]:
    """redis-py's own search would hide a refused login among the Sentinels that are away."""
    import redis

    errors: list[Exception] = []
    for at, sentinel in enumerate(asked := sentinels[:]):
        try:
            state = sentinel.sentinel_masters().get(service)
            if state and not (state["is_sdown"] or state["is_odown"]):
                sentinels[:] = asked[at:] + asked[:at]  # so no later call waits for those before
                return state["ip"], state["port"]
        except redis.RedisError as error:
            errors.append(error)
        finally:
            sentinel.connection_pool.disconnect(inuse_connections=False)
    if len(errors) == len(asked) and (refused := next(filter(refusal, errors), None)):
        raise type(refused)(f"a Sentinel said: {refused}")
    raise redis.ConnectionError(
        " ".join([f"no Sentinel knows a live primary named {service!r}.", *map(str, errors)])
    )
