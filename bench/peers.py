"""Installs the peers, each Python one in an environment of its own: their pins conflict."""

import subprocess
import sys
from functools import cache
from pathlib import Path

from tests.support import ROOT, find_program

CONTENDERS = Path(__file__).parent / "contenders"
PYTHON_PEERS = {
    "bullmq": "bullmq==3.4.4",
    "saq": "saq[redis]==0.26.4 typing_extensions",
    "dramatiq": "dramatiq[redis]==2.2.1",
    "celery": "celery[redis]==5.7.0 django==5.2.20 psycopg[binary]==3.3.11",
    "huey": "huey[redis]==3.6.1",
    "dbos": "dbos==3.9.0",
    "rq": "rq==3.1.0",
}


def python(script):
    return [sys.executable, CONTENDERS / script]


@cache
def node(script):
    install = [find_program("npm"), "install", "--ignore-scripts", "--no-audit", "--no-fund"]
    subprocess.run(install, cwd=CONTENDERS, check=True, stdout=subprocess.DEVNULL)
    return [find_program("node"), CONTENDERS / script]


@cache
def python_peer(name, script="python_peers.py"):
    home = ROOT / ".tools" / "bench" / name
    if not home.exists():
        subprocess.run([sys.executable, "-m", "venv", home], check=True)
    # All get the fast reply parser that Queuedeck uses.
    install = [
        home / "bin" / "python",
        "-m",
        "pip",
        "install",
        "-qq",
        *PYTHON_PEERS[name].split(),
        "hiredis",
    ]
    subprocess.run(install, check=True)
    return [home / "bin" / "python", CONTENDERS / script]
