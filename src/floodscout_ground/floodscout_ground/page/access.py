"""Who may see the page. It is open to this computer alone, or else to those with the token."""

import hmac
import re
import socket
from pathlib import Path
from urllib.parse import urlsplit

import flask
from werkzeug import Response

from floodscout_core.errors import InputError
from floodscout_ground.settings import PAGE_PORT, PageSettings
from floodscout_io.channels.address import is_loopback

_COOKIE = "floodscout-token"
_MAKE_ONE = "make one with `openssl rand -hex 32 > page.token`"
_TOKEN = re.compile(r"[A-Za-z0-9._~+/=-]{16,256}")


def read_token(token_file: str) -> str:
    """Empty without a file. Raises InputError unless the file holds a token."""
    if not token_file:
        return ""
    try:
        with Path(token_file).expanduser().open(encoding="utf-8-sig", errors="replace") as file:
            token = file.read(4096).strip()
    except OSError as error:
        raise InputError(f"cannot read {token_file} ({error.strerror}): {_MAKE_ONE}") from error
    if not _TOKEN.fullmatch(token):
        raise InputError(
            f"{token_file} must hold 16 to 256 letters and digits in UTF-8: {_MAKE_ONE}"
        )
    return token


def listen(settings: PageSettings) -> socket.socket:
    """Unless a port was asked for, any free one will do when the usual one is taken."""
    host, port = settings.page_address
    if not (is_loopback(host) or settings.token_file):
        raise InputError(f"the page on {host} needs token_file: {_MAKE_ONE}")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    for each in (port,) if port is not None else (PAGE_PORT, 0):
        try:
            return socket.create_server((host, each), family=family)
        except OSError as error:
            cause = error
    raise InputError(f"cannot serve the page on {settings.page} ({cause}): give another address")


def admit(token: str) -> Response | None:
    """Before each request. None lets it through."""
    request = flask.request
    if not token:  # any web site can point a name of its own at this computer
        if not is_loopback(urlsplit(f"//{request.host}").hostname or ""):
            flask.abort(403, "Open this page as localhost, or give the station a token_file.")
        return None
    cookie = f"{_COOKIE}-{request.environ.get('SERVER_PORT')}"
    bearer = request.headers.get("Authorization", "").removeprefix("Bearer ")
    offers = (
        request.args.get("token", "").replace(" ", "+"),
        request.cookies.get(cookie, ""),
        bearer,
    )
    if not any(hmac.compare_digest(offer.encode(), token.encode()) for offer in offers):
        flask.abort(401, "Add ?token= and the station's token to this address.")
    if request.path != "/" or "token" not in request.args:
        return None
    response = flask.redirect("/")  # so that the token does not stay in the address bar
    response.set_cookie(cookie, token, httponly=True, samesite="Lax")
    return response
