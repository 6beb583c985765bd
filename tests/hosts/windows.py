"""Importing this takes from Python what it lacks on Windows. Sockets and paths stay as they are."""

# These look for such things by the platform's name, which cannot be changed for them.
import asyncio  # noqa: F401
import multiprocessing  # noqa: F401
import os
import select
import signal
import socket
import subprocess  # noqa: F401
import sys
from functools import partial

MODULES = ("fcntl", "grp", "pwd", "resource", "termios", "uvloop")
NAMES = {
    os: "fork register_at_fork getuid geteuid getpgid killpg setsid sysconf uname WNOHANG",
    select: "poll epoll",
    signal: "SIGALRM SIGCHLD SIGHUP SIGKILL SIGQUIT SIGUSR1 pause pthread_kill pthread_sigmask",
    socket: "AF_UNIX MSG_DONTWAIT",
}

socket.socketpair = partial(socket.socketpair, socket.AF_UNIX)  # Windows has its own.
sys.modules.update(dict.fromkeys(MODULES))
for module, names in NAMES.items():
    for name in names.split():
        vars(module).pop(name, None)
