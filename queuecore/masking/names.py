"""Which names stand for a secret, whatever their case and separators."""

import re
from enum import Enum, auto
from functools import lru_cache


class Kind(Enum):
    SECRET = auto()
    UNLESS_NUMBER = auto()  # "max_tokens": 100
    UNLESS_OBJECT = auto()  # "auth": {"user": ..., "password": ...} keeps its user.
    IF_NESTED = auto()  # "token_type" only describes a secret, but an object there may hold one.


def one_of(words: str) -> str:
    """A pattern for any of these words, which are separated by white space."""
    return f"(?:{'|'.join(words.split())})"


# Secret anywhere in a name.
PARTS = """
    password passwd passphrase passcode secret token credential authorization cookie mnemonic
    session_id sess_id card_number card_num credit_card connection_string seed_phrase
    recovery_phrase security_answer security_stamp social_security
    code_verifier client_assertion saml_response passwort kennwort contrase mot_de_passe
"""
KEYS_ANYWHERE = "api private access signing encryption session"
# Too short for that ("author", "shipping"), so secret only as the last word, or before a SUFFIX.
WORDS = "auth pass passw pswd pwd pw senha pin otp totp jwt dsn bearer cvv cvc cvn ssn psk creds"
SUFFIXES = "code key number value hash header string data b64 base64 confirm confirmation"
# What makes a "key" or a "code" secret. Most are not: "sort_key", "zip_code".
KEYS = f"""{KEYS_ANYWHERE} app application master license licence account shared ssh hmac aes
    crypto cipher service subscription consumer client deploy webhook admin stream server write
    tls ssl gpg pgp rsa priv fernet decryption security recovery storage functions integration
    role sas stripe openai sendgrid mailgun"""
CODES = "verification security recovery backup mfa 2fa factor access reset sms onetime login"
SIGNATURES = "hub stripe slack webhook amz hmac"
PATS = "github gitlab gh devops"  # Personal access tokens
JOINED = "db ssh smtp mail user admin root store key ftp require"  # As in "sshpass"
# In the environment, any other NAME_KEY is taken for a secret.
OPEN_KEYS = """
    primary foreign sort partition range hash cache public pub publishable site s3 object file
    routing idempotency dedup deduplication project issue lock redis row group unique index lookup
    message translation config
"""
# As the last word, these say something about a secret without being it.
DESCRIPTIONS = """
    type name file path dir length len count policy expires expiry expiration at ttl lifetime age
    timeout endpoint stdin method field fields env enabled required strength domain scope scopes
    status version arn prompt label provider backend algorithm format limit usage consent secure
    samesite httponly attempts days hours minutes seconds ms error exception warning symbol
    service interval on changed decimals amount banner category brand owner region
    py js ts rb go java php html json yaml yml txt
"""

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_PART = re.compile(f"{one_of(PARTS.replace('_', ''))}|{one_of(KEYS_ANYWHERE)}key")
_LOOK_ALIKE = re.compile("secretar|tokeni[sz]|tokensdetails|cookiecutter|passwordless")
_ENDING = re.compile(
    rf"(?:{one_of(KEYS)}key(?:s|data|pem)?|{one_of(CODES)}codes?|{one_of(PATS)}pat"
    rf"|{one_of(SIGNATURES)}signature|{one_of(JOINED)}(?:pass|pwd?)|masterauth)\d*\Z"
)
_SHORT = re.compile(rf"(?:\A| )({one_of(WORDS)})( {one_of(f'{SUFFIXES} b base')}s?)?\Z")
_OTHER_MEANING = re.compile(
    rf"\b(?:{one_of('boarding first second render day season ski guest multi')} pass"
    rf"|{one_of('map gpio led input output sensor relay')} pin(?: number)?)\Z"
)
_DESCRIPTION = re.compile(
    rf" {one_of(DESCRIPTIONS)}\Z|(?:token|authorization) ur[li]\Z|expires in\Z|\Ano "
    r"|(?:token address|card last|reset sent)\Z|\Alast .* change\Z"
)
_COUNT = re.compile(r"tokens|(?<!ac)count\Z|expir|length\Z|ttl|(?:token|key|credential|secret)id\Z")
_ENVIRONMENT_KEY = re.compile(r"(?:[A-Z0-9]*_)*?([A-Z0-9]+)_KEY\Z")
_OPEN_KEYS = frozenset(OPEN_KEYS.upper().split())
MAX_NAME_LENGTH = 200


def folded(name: str) -> str:
    return name.lower().replace("_", "").replace("-", "").replace(" ", "").replace(".", "")


def kind_of(name: str) -> Kind | None:
    """None for a name that has nothing to do with secrets."""
    return _kind_of(name[-MAX_NAME_LENGTH:])


@lru_cache(maxsize=4096)
def _kind_of(name: str) -> Kind | None:
    joined = _LOOK_ALIKE.sub("/", folded(name))
    words = " ".join(_WORD.findall(name)).lower()
    if _PART.search(joined):
        if _DESCRIPTION.search(words):
            return Kind.IF_NESTED
        return Kind.UNLESS_NUMBER if _COUNT.search(joined) else Kind.SECRET
    if (short := _SHORT.search(words)) and not _OTHER_MEANING.search(words):
        return Kind.UNLESS_OBJECT if short[0].strip() == "auth" else Kind.SECRET
    variable = _ENVIRONMENT_KEY.match(name)
    if _ENDING.search(joined) or (variable and variable[1] not in _OPEN_KEYS):
        return Kind.SECRET
    return None
