"""What a failed request means, whichever client raised it, and its text without credentials."""

import errno
import time
from collections.abc import Iterator, Mapping
from email.utils import mktime_tz, parsedate_tz
from typing import Any, NamedTuple
from urllib.parse import quote, unquote
from zipfile import BadZipFile

from ..._errors import printable
from ..location import Location, secrets_in

_CHECK_URL = "Check the URL and storage_options."
_CHECK_ACCESS = "Check the credentials in storage_options, and what they may read and write."
_NO_ROOM = errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS
_FINAL = FileNotFoundError, IsADirectoryError, NotADirectoryError, NotImplementedError


class FinalError(Exception):
    """Carries an error of our own out of a request, to be raised as it is."""

    def __init__(self, error: Exception) -> None:
        self.error = error


class BadReplyError(OSError):
    """Not what was asked for."""


class Failure(NamedTuple):
    detail: str
    remedy: str
    kind: type[Exception] | None = None  # To raise at once. None if another attempt may succeed.
    code: int | None = None  # An errno worth keeping.
    retry_after: float = 0.0


def diagnose(error: Exception, location: Location) -> Failure:
    # fsspec reports every failed HTTP HEAD as "not found".
    if isinstance(error, FileNotFoundError) and _is_from(error.__cause__, "aiohttp", "builtins"):
        error = error.__cause__ if isinstance(error.__cause__, Exception) else error
    detail = _scrubbed(error, location)
    status, headers = reply_of(error)
    code = getattr(error, "errno", None)
    if code in _NO_ROOM or status == 507:
        return Failure(detail, "Make room where it is written to.", OSError, code or errno.ENOSPC)
    if code in (errno.EMFILE, errno.ENFILE):
        return Failure(detail, "Raise the limit on open files: ulimit -n.", OSError, code)
    if status in (401, 403) or isinstance(error, PermissionError):
        return Failure(detail, _CHECK_ACCESS, PermissionError)
    if status in (404, 410) or isinstance(error, KeyError):  # As archives raise.
        return Failure(detail, _CHECK_URL, FileNotFoundError)
    if kind := next((kind for kind in _FINAL if isinstance(error, kind)), None):
        return Failure(detail, _CHECK_URL, kind)
    # S3 answers an upload that was idle for too long with a 400.
    if status in (408, 429) or status >= 500 or "RequestTimeout" in str(error.__cause__):
        wait = _seconds_in(headers.get("retry-after", ""))
        return Failure(detail, "The store is busy or failing: try again later.", retry_after=wait)
    if status >= 300 or isinstance(error, TypeError | BadZipFile) or _is_misconfigured(error):
        return Failure(detail, _CHECK_URL, OSError)
    if isinstance(error, BadReplyError):
        return Failure(detail, "Check the server, and any proxy before it.")
    return Failure(detail, "Check the connection to the store.")


def reply_of(error: BaseException) -> tuple[int, Mapping[str, str]]:
    """The HTTP status behind an error, or 0, and the headers by their names in lower case."""
    response: Any = getattr(error.__cause__, "response", None)
    if isinstance(response, Mapping):  # botocore's, under s3fs's.
        metadata = response.get("ResponseMetadata", {})
        return metadata.get("HTTPStatusCode", 0), metadata.get("HTTPHeaders", {})
    if type(error) is OSError and str(error).startswith("Forbidden"):  # gcsfs.
        return 403, {}
    if type(error) is ValueError and str(error).startswith("Bad Request"):
        return 400, {}
    response = getattr(error, "response", None)
    for owner, name in ((error, "status"), (response, "status_code"), (error, "code")):
        status = getattr(owner, name, None)  # aiohttp; requests and Azure; gcsfs.
        if isinstance(status, int) and 300 <= status < 600:
            headers = getattr(owner, "headers", None) or {}
            return status, {key.lower(): value for key, value in headers.items()}
    return 0, {}


def _is_from(error: BaseException | None, *packages: str) -> bool:
    return error is not None and type(error).__module__.startswith(packages)


def _is_misconfigured(error: Exception) -> bool:
    names = (
        *("NoCredentialsError", "ProfileNotFound", "InvalidURL", "ParamValidationError"),
        *("ClientAuthenticationError", "DefaultCredentialsError", "RefreshError"),
        *("HFValidationError", "HfUriError", "OfflineModeIsEnabled"),
    )
    return any(kind.__name__ in names for kind in type(error).__mro__)


def _seconds_in(retry_after: str) -> float:
    if retry_after.strip().isdecimal():
        return float(retry_after)
    date = parsedate_tz(retry_after)
    return max(0.0, mktime_tz(date) - time.time()) if date else 0.0


def _scrubbed(error: Exception, location: Location) -> str:
    """The error's text without credentials. The error itself is never chained, as it has them."""
    text = f"{type(error).__name__}: {error}"
    secrets = list(_strings(location.options))
    for part in secrets_in(location.address):
        secrets += part.strip("?@").replace(":", "&").split("&")
    for secret in sorted((s for s in secrets if len(s) > 3), key=len, reverse=True):
        for form in (secret, quote(secret), unquote(secret)):
            text = text.replace(form, "***")
    # Redirects can lead to signed URLs that the caller never saw.
    return printable(" ".join(w.partition("?")[0] if "/" in w else w for w in text.split()))


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _strings(item)
