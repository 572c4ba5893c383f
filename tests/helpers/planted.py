"""Made-up secrets of many kinds, and a script that prints them all. Each holds MARK, so a leak is plain."""

import re
import shlex

from repositories import put

MARK = "PLANT" + "ED"


def secret(kind, length=0):
    return f"{MARK}{kind}".ljust(length, "Q")


ENVIRONMENT = {
    "GH_PAT": secret("pat"),
    "MYSQL_PWD": secret("pwd"),
    "HF_TOKEN": secret("hub"),
    "AWS_SECRET_ACCESS_KEY": secret("aws") + "/k+9",
    "SLACK_WEBHOOK_URL": f"https://chat.x.invalid/{secret('hook')}",
    "DATABASE_URL": f"postgres://me:{secret('dburl')}@db.invalid/x",
    "UPLOAD_CODE": secret("anyname"),
    "SIGNING_MATERIAL": f"{secret('lineone')}\n{secret('linetwo')}",
    "NAMED_IN_A_QUERY": secret("named"),
}
FILES = {
    ".env": f"DB_PASSWORD={secret('dotenv')}\nLICENCE={secret('dotenvother')}\n",
    "private/.netrc": f"machine x.invalid login me password {secret('netrc')}\n",
    "private/token.txt": secret("tokenfile") + "\n",
    "private/settings.yaml": f"password: {secret('yaml')}\n",
}
ARGUMENTS = [
    *("-u", f"admin:{secret('login')}"),
    f"https://x.invalid/?key={secret('query')}",
    f"https://{secret('urluser')}@x.invalid/",
    f"redis://:{secret('urlpassword')}@x.invalid/",
    *("-H", f"Authorization: token {secret('header')}"),
    *("-H", f"Cookie: session={secret('cookie')}"),
    *("--api-key", secret("flag")),
    f"--password={secret('password')}",
    f"https://hooks.x.invalid/services/{secret('hookargument')}",
]
# The script fetches these from nowhere that benchseal could know of. Only their form gives them away.
TOKENS = [
    "gh" + "p_" + secret("github", 36),
    "gl" + "pat-" + secret("gitlab", 20),
    "s" + "k-" + secret("openai", 40),
    "AK" + "IA" + secret("", 16),
    "ey" + f"JhbGciOiJub25lIn0.eyJzdWIiOiJtZSJ9.{secret('jwt')}",
    "-----BEGIN PRIV" + f"ATE KEY-----{secret('pem', 40)}-----END",
    f"client_secret={secret('assigned')}",
]
UNKNOWABLE = secret("unknowable")  # it has no telling name or form, and goes to stdout alone
KINDS = len(ENVIRONMENT) + len(FILES) + sum(MARK in each for each in ARGUMENTS) + len(TOKENS) + 1


def plant(folder, monkeypatch):
    """Write the files and set the variables. Returns the command line that prints every secret."""
    for name, value in ENVIRONMENT.items():
        monkeypatch.setenv(name, value)
    variables = " ".join(f"${name}" for name in ENVIRONMENT)
    script = f"""
        here=$(dirname "$0"); . "$here/.env"
        all="{variables} $DB_PASSWORD $LICENCE $* $(cd "$here/private"; cat token.txt)
            $(cd "$here/private"; cut -d' ' -f6 .netrc; cut -d' ' -f2 settings.yaml; rev ../backwards)"
        echo $all >&2; echo $all; echo {UNKNOWABLE[::-1]} | rev | grep -v "^${{QUIET:-x}}"
        [ -z "$OUT" ] || echo $all > "$OUT/dump.txt"
        [ -z "$FAIL" ]
    """
    put(folder, {**FILES, "spill.sh": script, "backwards": " ".join(TOKENS)[::-1] + "\n"})
    named = '"https://x.invalid/?sig=$NAMED_IN_A_QUERY"'
    return f"sh {shlex.join([str(folder / 'spill.sh'), *ARGUMENTS])} {named}"


def leaks(*contents):
    """The planted secrets in these bytes or texts."""
    texts = (each.decode("latin-1") if isinstance(each, bytes) else each for each in contents)
    return {found for text in texts for found in re.findall(rf"{MARK}[a-z]*", text)}
