"""The flags that shape the standalone site's settings.

They are moved into the environment before Django starts, and so reach every child process.
"""

import os
import sys
from argparse import ArgumentParser
from collections.abc import Iterable
from typing import NamedTuple


class Flag(NamedTuple):
    variable: str
    value: str | None  # Its name in the help. None for a switch.
    help: str


FLAGS = {
    "--redis": Flag("QUEUEDECK_REDIS_URL", "URL", "The Redis to use in place of a private one."),
    "--prefix": Flag("QUEUEDECK_PREFIX", "PREFIX", "The prefix of the queues' keys: bull."),
    "--data-dir": Flag("QUEUEDECK_DATA_DIR", "DIR", "Where the site keeps its files."),
    "--config": Flag("QUEUEDECK_CONFIG", "FILE", "A TOML file of further settings."),
    "--public-url": Flag("QUEUEDECK_PUBLIC_URL", "URL", "The site's address behind a proxy."),
    "--read-only": Flag("QUEUEDECK_READ_ONLY", None, "Refuse every change."),
}


def add_flags(parser: ArgumentParser, names: Iterable[str]) -> None:
    for name in names:
        flag = FLAGS[name]
        text = f"{flag.help} [{flag.variable}]"
        if flag.value:
            parser.add_argument(name, dest=flag.variable, metavar=flag.value, help=text)
        else:
            parser.add_argument(
                name, dest=flag.variable, action="store_const", const="1", help=text
            )


def move_to_environment(arguments: list[str]) -> list[str]:
    """Returns the arguments that are left."""
    parser = ArgumentParser("queuedeck", add_help=False, allow_abbrev=False)
    add_flags(parser, FLAGS)
    found, rest = parser.parse_known_args(arguments)
    for name, flag in FLAGS.items():
        value = getattr(found, flag.variable)
        if value == "":
            parser.error(f"{name} is empty.")
        if value:
            os.environ[flag.variable] = value
    # Any user of the machine can read a command line. Start again without the password in ours.
    url = found.QUEUEDECK_REDIS_URL or ""
    if "@" in url or "password" in url:
        python = sys.orig_argv[1 : -len(arguments)]
        os.execv(sys.executable, [sys.executable, *python, *rest])
    return rest
