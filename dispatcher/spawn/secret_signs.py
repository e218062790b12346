"""What a secret looks like: by a file's name, or in its content."""

import re
from fnmatch import translate
from functools import lru_cache
from pathlib import PurePosixPath


def _names(patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(map(translate, patterns.split())))


_FOLDERS = {".ssh", ".aws", ".azure", ".gnupg", ".kube", ".secrets"}
_NAMES = _names("""
    .env .env[!a-z]* *.env .envrc .dev.vars .secret .secrets *.secret *.secrets *.token token.txt token.json
    id_rsa* id_dsa* id_ecdsa* id_ed25519* *.key *.p8 *.p12 *.pfx *.ppk *.jks *.keystore *.kdbx *.keytab
    .netrc _netrc .pgpass .pypirc .my.cnf .htpasswd .git-credentials .vault-token .vault_pass* .s3cfg kubeconfig
    credentials credentials.json credentials.toml credentials.y*ml credentials.csv .credentials*
    secrets.json secrets.toml secrets.y*ml secrets.txt secrets.ini secrets.properties passwords.txt passwords.csv
    cookies.txt    client_secret*.json service[_-]account*.json *.tfstate *.tfstate.* *.tfvars *.tfvars.json
""")
_MODELS = re.compile(r"(^|[._-])(example|sample|template|tmpl|dist|defaults|pub)($|\.)")

# Each starts with fixed text, which makes the search fast.
_CREDENTIALS = (
    rb"PRIVATE KEY(?: BLOCK)?-----(?s:.){0,200}?[A-Za-z0-9+/]{40}",
    rb"PuTTY-User-Key-File-\d",
    rb"AGE-SECRET-KEY-1[A-Z0-9]{50}",
    rb"sk-(?<![\w-]sk-)(?:(?:ant|proj|svcacct|or)-[\w-]{20,200}|[A-Za-z0-9]{32,200})",
    rb"k_live_[A-Za-z0-9]{20,200}",
    rb"gh[pousr]_[A-Za-z0-9]{30,200}",
    rb"github_pat_\w{30,200}",
    rb"glpat-[\w-]{20,200}",
    rb"A[KS]IA(?<![A-Za-z0-9]....)[A-Z0-9]{16}(?![A-Za-z0-9])",
    rb"AIza(?<![A-Za-z0-9+/]....)[\w-]{35}",
    rb"xox[abprs]-[\w-]{20,200}",
    rb"hooks\.slack\.com/services/[\w/]{40,200}",
    rb"npm_[A-Za-z0-9]{36}",
    rb"pypi-AgE[\w-]{50}",
    rb"hf_[A-Za-z]{34}\b",
    rb"nvapi-[\w-]{40}",
)
_PLACEHOLDER = re.compile(rb"(?i)example|xxxxx|\*\*\*|placeholder|changeme|your[_-]|^[$<{%]|\$\{|\{\{")
# These are searched in lower case. A server with no dot in its name, or on loopback, is a test's own.
_IN_A_URL = re.compile(rb"://[\w.%+-]{0,64}:([^\s:/@'\"]{6,200})@(?!127\.|0\.0\.0\.0)[a-z0-9-]{1,63}\.")
_USUAL_PASSWORDS = {b"password", b"passwd", b"secret", b"postgres"}
_PASSWORDS = "password passwd _pass _pwd"
_KEYS = "secret token api_?key api-key secret_key access_key _auth key-data"
_VALUE = r"""(?:"([^\s"]{%d,200})"|'([^\s']{%d,200})'|([\w+/.=!@#*&^-]{%d,200})(?![(\[\w.]))"""
_ASSIGNED = [
    *(rf"""{name}["']?[ \t]{{0,20}}[:=][ \t]{{0,20}}{_VALUE % (8, 8, 8)}""" for name in _PASSWORDS.split()),
    *(rf"""{name}["']?[ \t]{{0,20}}[:=][ \t]{{0,20}}{_VALUE % (16, 16, 16)}""" for name in _KEYS.split()),
    f"bearer {_VALUE % (20, 20, 20)}",
]


def is_named_like_a_secret(path: str) -> bool:
    *folders, name = PurePosixPath(path.lower()).parts
    return not _MODELS.search(name) and bool(_NAMES.match(name) or _FOLDERS.intersection(folders))


def is_dot_env(path: str) -> bool:
    return ".env" in PurePosixPath(path.lower()).name


@lru_cache(maxsize=16)  # The jobs of a batch share their large files.
def credentials_in(data: bytes) -> frozenset[bytes]:
    """Return what looks like a private key, a token or a password."""
    data = data.replace(b"\0", b"")  # So UTF-16 reads like ASCII.
    lower = data.lower()
    found = _known_forms(data)
    found |= set(_IN_A_URL.findall(lower)) - _USUAL_PASSWORDS
    values = (b"".join(spellings) for pattern in _ASSIGNED for spellings in re.findall(pattern.encode(), lower))
    found |= set(filter(_is_random, values))
    return frozenset(filter(_is_real, found))


def has_known_form(value: bytes) -> bool:
    """Return whether it holds a private key, or a token as some provider makes them."""
    return any(map(_is_real, _known_forms(value)))


def _known_forms(data: bytes) -> set[bytes]:
    return {match for pattern in _CREDENTIALS for match in re.findall(pattern, data)}


def _is_real(text: bytes) -> bool:
    return text.startswith(b"PRIVATE") or not _PLACEHOLDER.search(text)


def _is_random(value: bytes) -> bool:
    """Tell a generated value from a name in code, such as `self.access_token_v2`, by how it mixes in digits."""
    return len(re.findall(rb"[a-z]\d|\d[a-z]", value)) >= 3
