"""Reads a PostgreSQL URL. No message quotes it, since any part of a malformed one may be a password."""

import re
from dataclasses import dataclass, field

from psycopg import ProgrammingError
from psycopg.conninfo import conninfo_to_dict

from lessonloop.core.errors import SetupError

_OWN = {"lease_seconds": 15.0, "stall_seconds": 10.0}
_SHORTEST, _LONGEST = 0.1, 3600
_FORM = (
    "Write postgresql://USER:PASSWORD@HOST:PORT/DATABASE?OPTION=VALUE, with @ / ? & % inside a name or"
    " password as %40 %2F %3F %26 %25. The options are libpq's, lease_seconds and stall_seconds."
)


@dataclass(frozen=True)
class Address:
    name: str
    options: dict[str, str] = field(repr=False)  # libpq's
    lease_seconds: float  # how long a silent holder keeps a run
    stall_seconds: float  # how long a silent writer keeps the others out


def address_from(url: str) -> Address:
    place, _, query = url.partition("://")[2].partition("?")
    authority, _, database = place.partition("/")
    # libpq would take the rest of such a password for a host or a database, and quote it in an error.
    if authority.count("@") > 1 or "@" in database + query or "\0" in url:
        raise SetupError(f"The store's URL is ambiguous. {_FORM}")
    own, others = dict(_OWN), []
    for option in filter(None, query.split("&")):
        name, _, value = option.partition("=")
        if name in own:
            own[name] = _seconds(name, value)
        else:
            others.append(option)
    try:
        parsed = conninfo_to_dict(f"postgresql://{place}?{'&'.join(others)}".removesuffix("?"))
    except (ProgrammingError, UnicodeError):
        raise SetupError(f"The store's URL cannot be read. {_FORM}") from None
    options = {name: str(value) for name, value in parsed.items()}
    if not re.fullmatch(r"[\d,]*", options.get("port", "")):
        raise SetupError(f"The port in the store's URL is not a number. {_FORM}")
    return Address(_name(options), options, **own)


def _seconds(name: str, value: str) -> float:
    if not re.fullmatch(r"\d+(\.\d+)?", value) or not _SHORTEST <= float(value) <= _LONGEST:
        raise SetupError(f"{name}, in the store's URL, must be a number from {_SHORTEST} to {_LONGEST}.")
    return float(value)


def _name(options: dict[str, str]) -> str:
    user = f"{options['user']}@" if "user" in options else ""
    port = f":{options['port']}" if "port" in options else ""
    return f"postgresql://{user}{options.get('host', '')}{port}/{options.get('dbname', '')}"
