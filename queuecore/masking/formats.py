"""Secrets that are known by their own form, with no name beside them."""

import re

_URL_PASSWORD = (
    r"://[^\s/:\"]{0,200}+:"
    # A password that should have been escaped may hold / ? or #. A port or a path is none.
    r"(?:([^\s/?#\"]+)@|(?!\d*+[/?#]|[\w:]*+\])([^\s\"@]{1,100}+)@(?=[\w\[]))"
)
_SECRET_FIELD = r"(?i:[\w.]{0,60}?(?:password|secret|token|api_key)\d?)"
_PREFIXES = ("whsec_", "shpat_", "npm_", "hf_")
# The rest of a link that signs someone in, such as Django's /reset/<user>/<token>/.
_LINK_TOKEN = (
    r"(?<![^/_-].....)(?:[_-](?:password|link))?/(?:[\w=-]{1,12}+/){0,2}"
    r"(?=[A-Za-z_-]{0,200}+\d)(?=[\w-]{0,60}?[A-Za-z0-9]{12})([\w-]{16,}+)(?!\.\w)"
)

# Each pattern comes with a piece, in lower case, of all that it matches. Its group is the secret.
FORMATS = [
    (piece, re.compile(pattern))
    for piece, pattern in (
        ("@", _URL_PASSWORD),
        ("@", r"://(?=[A-Za-z_-]{0,200}+\d)([\w-]{20,200}+):?@"),  # A token as a URL's user
        ("x-oauth", r"://([\w-]{1,200}+):x-oauth-basic@"),
        ("-stdin", r"echo (?:-n )?['\"]?([^\s'\"]{1,500}+)['\"]? ?\|[^|\n]{1,200}?-stdin"),
        ("htpasswd", r"htpasswd -\w{0,4}b\w{0,4} (?:[^\s|;&>]{1,200}+ ){1,2}([^\s|;&>]{1,200}+)"),
        ("rabbitmq", r"rabbitmqctl (?:add_user|change_password) \S{1,100}+ (\S{1,200}+)"),
        ("@tcp(", r"(?<![\w.-])[\w.-]{1,64}+:(\S{1,100})@tcp\("),  # Go's MySQL driver
        ("jdbc:oracle", r"jdbc:oracle:\w{1,8}:\w{1,64}+/([^\s@]{1,100}+)@"),
        ("sqlplus", r"sqlplus (?:-\w{1,9} ){0,4}\w{1,64}+/([^\s@]{1,100}+)"),
        ("identified ", r"(?i:identified (?:with \w{1,40} )?by) ['\"]([^'\"]++)"),
        ("private key", r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY[A-Z ]{0,9}-----\s*+"
                        r"((?:[^\s-]++|-(?!----)|\s++(?!-----))++)"),
        ("sig", r"[?&](?:sig|[Ss]ignature|X-(?:Amz|Goog)-Signature)=([\w%+/=.~-]{8,}+)"),
        ("key=", r"[?&]key=(?=[A-Za-z_-]{0,200}+\d)([\w-]{20,}+)(?![./%])"),
        ("hooks", r"hooks(?:\.slack\.com/services/\w{1,20}/\w{1,20}|/\d{17,20})/([\w-]{16,}+)"),
        ("/bot", r"/bot\d{6,12}:([\w-]{30,}+)"),
        ("eyj", r"(eyJ(?<![\w-]...)[\w-]{8,}+\.eyJ[\w-]{4,}+\.[\w-]*+)"),  # A JSON Web Token
        ("k_", r"([sr]k_(?<!\w...)(?:live|test)_\w{10,}+)"),
        ("sk-", r"(sk-(?<![\w-]...)(?=[A-Za-z_-]{0,200}+\d)[\w-]{32,}+)"),
        ("gh", r"(gh[pousr]_(?<!\w....)[A-Za-z0-9]{30,}+)"),
        ("pat", r"(g(?<!\w.)(?:ithub_pat_|lpat-)[\w-]{20,}+)"),
        ("sg.", r"(SG\.(?<!\w...)[\w-]{22}\.[\w-]{30,}+)"),
        ("aiza", r"(AIza(?<![\w-]....)[\w-]{35})"),
        ("ya29.", r"(ya29\.[\w.-]{30,}+)"),
        ("hvs.", r"(hvs\.(?<!\w....)[\w-]{24,}+)"),
        ("pypi-age", r"(pypi-AgE[\w-]{50,}+)"),
        *((kind, rf"\b{kind}([A-Za-z0-9]{{32,}}+)") for kind in _PREFIXES),
        *((word, rf"{word}{_LINK_TOKEN}") for word in ("reset", "magic")),
        # OAuth's callback. A coupon's or a product's code is shorter, or made of words.
        ("code=", r"[?&]code=(?=[A-Za-z_-]{0,200}+\d)(?=[\w%./~-]{0,60}?[A-Za-z0-9]{12})"
                  r"([\w%./~-]{16,}+)"),
        ("auth(", r"(?:Basic|Digest|Ntlm)Auth\([^,()]{1,100}+, ?b?['\"]([^'\"]{1,200}+)"),
        ("securestring", r"ConvertTo-SecureString (?:-String )?['\"]([^'\"]{1,200}+)"),
        ("chpasswd", r"echo ['\"]?[\w.-]{1,64}+:([^\s'\"]{1,200}+)['\"]? ?\| ?(?:sudo )?chpasswd"),
        # How PostgreSQL and Pydantic quote the value that they refuse.
        (")=(", rf"Key \({_SECRET_FIELD}\)=\(([^\n]{{1,500}}?)\) (?:already|is )"),
        ("input_value=", rf"(?<![\w.]){_SECRET_FIELD}\s  [^\n]{{1,300}}?input_value=['\"]"
                         r"([^\n]{1,200}?)['\"], input_type"),
        ("xox", r"(xox[abprs]-\d[\w-]{10,}+)"),
    )
]  # fmt: skip
