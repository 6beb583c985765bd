"""Flags that take a secret only for some programs: `-p` is a password to one, a port to another."""

import re
from collections.abc import Iterator

from queuecore.masking.values import Place, read_word

# How a flag takes its secret: joined to it ("-pSECRET"), as the next word, or after a user's name.
JOINED, NEXT, AFTER_USER = "joined", "next", "after user"
_HAVE_LOGIN = "docker podman az oc cf helm"
_FLAGS = {
    _HAVE_LOGIN: {},
    "mysql mysqldump mysqladmin mysqlimport mariadb mariadb-dump 7z 7za unrar": {"-p": JOINED},
    "sshpass login mongo mongosh mongodump mongorestore mongoexport mongoimport": {"-p": NEXT},
    "cqlsh cypher-shell": {"-p": NEXT},
    "redis-cli valkey-cli": {"-a": NEXT},
    "sqlcmd bcp zip unzip mosquitto_pub mosquitto_sub ipmitool": {"-P": NEXT},
    "ldapsearch ldapadd ldapmodify ldapwhoami": {"-w": NEXT},
    "ssh-keygen": {"-N": NEXT, "-P": NEXT},
    "openssl": {"-k": NEXT, "-passin": NEXT, "-passout": NEXT},
    "curl": dict.fromkeys(("-u", "-U", "--user", "--proxy-user"), AFTER_USER) | {"-b": NEXT},
    "smbclient lftp": {"-U": AFTER_USER, "-u": AFTER_USER},
    "http https": {"-a": AFTER_USER},
    "ssh scp sftp rsync": {},  # They end the arguments of sshpass.
}
PROGRAMS = {name: flags for names, flags in _FLAGS.items() for name in names.split()}

SHORT_FLAG = re.compile(r"""-(?<![^\s"'].)(?:[pPawkuUbN]|-user|-proxy-user)""")
_TOKEN = re.compile(
    rf"""(?<![\w.-])(?P<program>{"|".join(PROGRAMS)})(?:\.exe)?(?=[\s"'])"""
    r"""|(?<![^\s"'])(?P<flag>--[\w-]++|-pass(?:in|out)|-\w)|(?<!\\)\n|\s(?:&&|\|)|;\s"""
)
_GAP = re.compile(r"""["'], ?(?=["'])|[ =]\s*+|""")
_USER = re.compile(r"[^:%,]*+[:%,]")


class Command:
    """Follows the words of a command, to know whose flags they are."""

    def __init__(self) -> None:
        self.program = ""
        self.flags: dict[str, str] = {}

    def see(self, word: str) -> None:
        name = word[word.rfind("/") + 1 :].removesuffix(".exe") if len(word) < 100 else ""
        if name in PROGRAMS and (name != "login" or self.program in _HAVE_LOGIN.split()):
            self.program, self.flags = name, PROGRAMS[name]


def secret_start(style: str, value: str, joined: bool) -> int | None:
    """Where the secret starts in a flag's value, or None if there is none."""
    if not value or (not joined and (style == JOINED or value.startswith("-"))):
        return None
    if style != AFTER_USER:
        return 0
    user = _USER.match(value)
    return user.end() if user else None


def secrets_in_commands(text: str) -> Iterator[Place]:
    """For a command line, and for a list of arguments as Python prints it."""
    command, position = Command(), 0
    while token := _TOKEN.search(text, position):
        position = token.end()
        if token["program"]:
            command.see(token["program"])
        elif not token["flag"]:
            command = Command()
        elif (style := command.flags.get(token["flag"])) and (gap := _GAP.match(text, position)):
            if gap[0] and text.startswith("-", gap.end()):
                continue  # The next flag
            start, position = read_word(text, gap.end())
            if (offset := secret_start(style, text[start:position], not gap[0])) is not None:
                yield start + offset, position
