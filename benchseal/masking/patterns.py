"""Recognising secrets by how they are written: tokens, URLs, headers, flags and assignments.

Every finder yields the spans of the secret values alone, so that the text around them stays readable.
"""

import re
from collections.abc import Collection, Iterator

from benchseal.masking import names

MASK = "***"
MIN_SECRET_LENGTH = 6  # a shorter value would also match ordinary text

Span = tuple[int, int]


def _pattern(source: str, flags: int = 0) -> re.Pattern[str]:
    return re.compile(source, re.ASCII | flags)


# Each begins with fixed text, which keeps a search through megabytes quick.
_TOKENS = [
    _pattern(source)
    for source in (
        r"A[KS]IA(?<!\w....)[A-Z2-7]{16}(?!\w)",
        r"gh[pousr]_[A-Za-z\d]{20,}",
        r"github_pat_\w{30,}",
        r"glpat-[\w-]{20,}",
        r"hf_(?<!\w...)[A-Za-z\d]{30,}(?!\w)",
        r"sk-(?<![\w-]...)(?=[\w-]{0,100}[A-Za-z\d]{16})(?=[\w-]{0,60}[\dA-Z])[\w-]{32,}",
        r"sk_(?<!\w...)(live|test)_[A-Za-z\d]{16,}",
        r"xox[abprs]-\d{8}[\w-]*",
        r"AIza(?<!\w....)[\w-]{35}(?![\w-])",
        r"pypi-AgE[\w-]{40,}",
        r"npm_[A-Za-z\d]{36}",
        r"nvapi-[\w-]{40,}",
        r"eyJ(?<![\w-]...)[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]{8,}",  # a JSON web token
    )
]
_PRIVATE_KEY = _pattern(
    r"-----BEGIN [A-Z ]*PRIVATE KEY(?: BLOCK)?-----(?:\s|\\n)*((?:[^-\"'\0*]|-(?!-)){16,})"
)
_WEBHOOK = _pattern(
    r"://(?:hooks\.[\w.-]+/|discord(?:app)?\.com/api/webhooks/|[\w-]+\.webhook\.office\.com/"
    r"|api\.telegram\.org/bot)([\w/:@.-]{8,})"
)
_URL_LOGIN = _pattern(r"://([^/\s:@\"'\\]{0,256})(?::([^/\s\"'\\]{0,256}))?@(?=[\w\[${-])")
_URL_QUERY = _pattern(r"[?&](key|sig|signature|x-(?:amz|goog)-signature)=([^\s\"'\\&#]{8,})", re.IGNORECASE)
_HEADER = _pattern(
    r"(?:uthorization[\"']?: ?[\"']?[A-Za-z][\w-]* |Bearer (?=[\w.~+/=-]*\d))([\w.~+/=:-]{6,})"
    r"|ookie: (\w[^\s\"'\\=]*=[^\"'\\\r\n]+)"
)
_LOGIN_FLAG = _pattern(
    r"-(?<![^\s\"']-)(?:u ?|[Ua] |-(?:user|proxy-user|auth)[ =])[\"']?[^\s:\"'=-][^\s:\"'=]*:([^\s\"'\\]+)"
)
_PASSWORD_FLAG = _pattern(
    r"(?:(?:mysql|mariadb)[\w-]* [^|;&\n]{0,300}?(?<= )-p|sshpass -p ?"
    r"|redis-(?:cli|benchmark)\b[^|;&\n]{0,300}? -a "
    r"|(?:docker|podman) login\b[^|;&\n]{0,300}? -p )[\"']?([^\s\"'\\]+)"
)
# In these, -u takes an account and its group, or no value at all.
_TAKES_NO_LOGIN = _pattern(
    r"(?:\b(?:docker|podman|nerdctl)\b(?:(?!curl|wget)[^|;&\n])* -(?:u ?|-user[ =])[\w.$-]+:[a-z][a-z-]*"
    r"|\b(?:rsync|sort|diff|git|cp|ls|uniq)\b[^|;&\n]*|\bpython[\d.]* -u \S+)$"
)
_NAME = _pattern(r"[\w.-]*")
_FLAG = _pattern(r"--[\w.-]{2,62}+(?=[ =])")
# Logs are full of counts such as `tokens: 12`, which are passed over here for speed.
_ASSIGNED_NAMES = [
    _pattern(rf"{stem}[\w.-]{{0,40}}+(?=[\"']?(?:=|: *+| = *+)(?!\d{{1,5}}(?:[\s,]|$)))")
    for stem in names.STEMS
]
_ASSIGNED_PASSWORD = _pattern(r"p(?:assw(?:or)?d|wd)(?==)")
_VALUE = r"""(?:"((?:[^"\\\n]|\\[^\n]){1,400})"|'([^'"\n]{1,400})'|["']?((?:[^\s"'\\]|\\[^\s"'nrtu])+))"""
_FLAG_VALUE = _pattern(rf"(?: +|=){_VALUE}")
_ASSIGNED_VALUE = _pattern(rf"[\"']?(?:=|: *| = *){_VALUE}")
_PLACEHOLDER = _pattern(r"^[$<%*{(\[`=-]|\{[\w.]+\}|\*\*\*")
_PATH = _pattern(r"(\.\.?|~|/[a-z]+)/.*|.*\.(pem|key|crt|json|ya?ml|toml|txt|env|py|sh)")
_KEYWORD = _pattern(
    r"true|false|yes|no|on|off|none|null|nil|str|string|enabled|disabled|required|optional|default|inherit"
    r"|basic|bearer|digest|token|pass|password|x-oauth-basic",
    re.IGNORECASE,
)
_EVERYDAY_VALUE = _pattern(
    r"[A-Z]?[a-z]+[.:!?]?|[~^v]?\d[\d.,:e+-]*[a-zµ%/]{0,4}"
)  # a word, figure or version
_USER_NAME = _pattern(r"[a-z][a-z._-]{0,19}\d{0,4}|.{0,7}")
_RANDOM_LOOKING = _pattern(r"(?=.*\d)(?=.*[A-Za-z])[\w+/=-]{12,}")


def _is_literal(value: str) -> bool:
    """Whether a value is spelled out, and is not a placeholder, a file's path or a setting's keyword."""
    return bool(value) and not (
        _PLACEHOLDER.search(value) or _PATH.fullmatch(value) or _KEYWORD.fullmatch(value)
    )


def unmistakable(text: str) -> Iterator[Span]:
    """Find the secrets that nothing else looks like: services' tokens, private keys and logins in URLs."""
    for token in _TOKENS:
        yield from (found.span() for found in token.finditer(text))
    for form in (_PRIVATE_KEY, _WEBHOOK):
        yield from (found.span(1) for found in form.finditer(text))
    for found in _URL_LOGIN.finditer(text):
        if _is_literal(found[2] or ""):
            yield found.span(2)
        elif (
            _is_literal(found[1])
            and not _USER_NAME.fullmatch(found[1])
            and found[2] in (None, "", "x-oauth-basic")
        ):
            yield found.span(1)


def likely(text: str, public: Collection[str] = ()) -> Iterator[Span]:
    """Find what stands where a secret would: in a query, in a header, after a flag, or under its name."""
    if "://" in text:
        for found in _URL_QUERY.finditer(text):
            if _is_literal(found[2]) and found[1] not in public:
                yield found.span(2)
    if not any(each in text for each in " =:"):
        return
    if any(each in text for each in ("uthorization", "Bearer ", "ookie: ")):
        for found in _HEADER.finditer(text):
            if _is_literal(found[group := found.lastindex or 0]):
                yield found.span(group)
    yield from _logins(text, public)
    yield from _named(text, public)


def in_command_text(text: str, public: Collection[str] = ()) -> Iterator[Span]:
    """Find the secrets in a command line or in what a command printed. Spans may overlap."""
    yield from unmistakable(text)
    yield from likely(text, public)


def in_code(text: str, public: Collection[str] = ()) -> Iterator[Span]:
    """Find the secrets in source code or prose, where a likely one counts only if it looks generated."""
    yield from unmistakable(text)
    yield from (span for span in likely(text, public) if _RANDOM_LOOKING.fullmatch(text, *span))


def _logins(text: str, public: Collection[str]) -> Iterator[Span]:
    """Find the password in `-u name:password`, and after the short flags of well-known clients."""
    if "u" not in public:
        for found in _LOGIN_FLAG.finditer(text):
            password, line = found[1], text[max(0, found.start() - 200) : found.end()]
            # After the colon there may be a path, a port or a group's id.
            is_address = password.startswith("/") or re.fullmatch(r"\d{1,5}(/.*)?", password)
            if _is_literal(password) and not is_address and not _TAKES_NO_LOGIN.search(line):
                yield found.span(1)
    if any(client in text for client in ("mysql", "mariadb", "sshpass", "redis-", " login")):
        yield from (found.span(1) for found in _PASSWORD_FLAG.finditer(text) if _is_literal(found[1]))


def _named(text: str, public: Collection[str]) -> Iterator[Span]:
    """Find `--name value`, `name=value`, `Name: value` and `"name": "value"` under a secret's name."""
    lowered = text.encode("ascii", "replace").lower().decode()  # of the same length, unlike text.lower()
    for end in sorted(
        {
            found.end()
            for each in (_FLAG, _ASSIGNED_PASSWORD, *_ASSIGNED_NAMES)
            for found in each.finditer(lowered)
        }
    ):
        written = _name_before(text, end)
        if not names.looks_secret(name := written.lstrip("-"), public):
            continue
        if not (found := (_FLAG_VALUE if written.startswith("--") else _ASSIGNED_VALUE).match(text, end)):
            continue
        start, value = found.start(group := found.lastindex or 0), found[group]
        if group == 3:  # no quotes say where it ends
            is_in_query = text.endswith(("?", "&"), 0, end - len(written))
            value = (re.split("[&#]", value)[0] if is_in_query else value).rstrip(",;)")
        in_prose = ":" in text[end:start] or text[end:start].startswith(" =")
        if in_prose and names.has_other_meanings(name) and _EVERYDAY_VALUE.fullmatch(value):
            continue
        is_long_enough = len(value) >= MIN_SECRET_LENGTH or (names.is_password(name) and not in_prose)
        if is_long_enough and _is_literal(value) and not _is_header_scheme(name, value):
            yield start, start + len(value)


def _name_before(text: str, end: int) -> str:
    backwards = text[max(0, end - 64) : end][::-1]
    found = _NAME.match(backwards)
    return found[0][::-1] if found else ""


def _is_header_scheme(name: str, value: str) -> bool:
    """Whether this is all of `"Authorization": "Bearer …"`, of which `_HEADER` finds the secret part."""
    return name.lower().endswith("authorization") and " " in value
