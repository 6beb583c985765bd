"""Installs what a checkout needs, and skips what is already there. The Makefile calls it.

Usage: setup.py STEP..., from: app, dev, redis, bullmq, pybullmq, chromium, postgres, mysql,
django6, sentry2, celery, promtool, luacheck.

Python packages go to .venv. A missing program comes from conda-forge, into .tools, or from the
system's package manager. Uses only the standard library.
"""

from __future__ import annotations

import hashlib
import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from glob import glob
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
TOOLS = ROOT / ".tools"
NODE_PEERS = ROOT / "tests" / "node"
IS_ROOT = os.geteuid() == 0


@dataclass(frozen=True)
class Program:
    title: str
    commands: tuple[str, ...]  # The first is asked for its version.
    least_version: int
    packages: dict[str, str]  # By package manager.
    other_names: tuple[str, ...] = ()  # Of a program with one command.
    hidden_in: tuple[str, ...] = ()  # Where packages put it when they leave it off PATH.
    is_better_from_conda: bool = False


REDIS = Program(
    "Redis",
    ("redis-server",),
    7,
    {"conda": "redis-server>=7", "apt-get": "redis-server", "dnf": "redis", "brew": "redis"},
    other_names=("valkey-server",),
)
NODE = Program(
    "Node.js",
    ("node", "npm"),
    18,
    {"conda": "nodejs>=20", "apt-get": "nodejs npm", "dnf": "nodejs npm", "brew": "node"},
)
CHROMIUM = Program(
    "Chromium",
    ("chromium",),
    120,
    {"apt-get": "chromium", "dnf": "chromium", "brew": "google-chrome"},
    other_names=("chromium-browser", "google-chrome", "Google Chrome"),
    hidden_in=("/Applications/Google Chrome.app/Contents/MacOS",),
)
POSTGRES = Program(
    "PostgreSQL",
    ("postgres", "initdb", "pg_ctl"),
    14,
    {
        "conda": "postgresql",
        "apt-get": "postgresql",
        "dnf": "postgresql-server",
        "brew": "postgresql@17",
    },
    hidden_in=("/usr/lib/postgresql/*/bin", "/opt/homebrew/opt/postgresql*/bin"),
)
MYSQL = Program(
    "MySQL or MariaDB",
    ("mysqld",),
    8,
    {
        "conda": "mysql-server>=9",
        "apt-get": "mariadb-server-core",
        "dnf": "mariadb-server",
        "brew": "mysql",
    },
    other_names=("mariadbd",),
    hidden_in=("/usr/sbin", "/usr/libexec"),
    is_better_from_conda=True,  # Linux distributions have MariaDB, which is the more lenient.
)
LUACHECK = Program(
    "Luacheck", ("luacheck",), 1, {"apt-get": "lua-check", "dnf": "luacheck", "brew": "luacheck"}
)
# conda-forge's Prometheus comes without it.
PROMTOOL = Program(
    "promtool",
    ("promtool",),
    2,
    dict.fromkeys(("apt-get", "dnf", "brew"), "prometheus"),
)
NEWER_PYTHON = Program(
    "Python",
    ("python3.13",),
    3,
    {
        "conda": "python=3.13",
        "apt-get": "python3.13-venv",
        "dnf": "python3.13",
        "brew": "python@3.13",
    },
    other_names=("python3.12", "python3.14"),
    is_better_from_conda=True,
)


def run(*command: str | Path, cwd: Path = ROOT) -> None:
    print("setup:", *command, flush=True)
    subprocess.run(command, cwd=cwd, check=True)


def output_of(*command: str) -> str:
    return subprocess.run(command, capture_output=True, text=True).stdout


@contextmanager
def if_changed(stamp: Path, *sources: Path) -> Iterator[bool]:
    """Yields whether the sources differ from those of the last block that succeeded."""
    digest = hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()
    yield not stamp.exists() or stamp.read_text() != digest
    stamp.write_text(digest)


def install_python_packages(name: str) -> None:
    create_venv(VENV)
    pins = ROOT / "requirements"
    sources = (ROOT / "pyproject.toml", pins / "app.txt", pins / f"{name}.txt")
    with if_changed(VENV / f"{name}.stamp", *sources) as changed:
        if changed:
            pip_install(VENV, "-r", f"requirements/{name}.txt", "-e", ".")


def pip_install(venv: Path, *arguments: str | Path) -> None:
    run(venv / "bin" / "pip", "install", "--quiet", "--disable-pip-version-check", *arguments)


def create_venv(venv: Path, python: str = sys.executable) -> None:
    if (venv / "bin" / "pip").exists():
        return
    try:
        run(python, "-m", "venv", venv)
    except subprocess.CalledProcessError:
        if not shutil.which("apt-get"):
            raise
        # Debian and Ubuntu ship Python without the part that puts pip into a venv.
        minor = output_of(python, "-c", "import sys; print(sys.version_info.minor)").strip()
        install_from_system("apt-get", f"python3.{minor}-venv")
        run(python, "-m", "venv", venv)


def install_bullmq() -> None:
    provide(NODE)
    stamp = NODE_PEERS / "node_modules" / "peers.stamp"
    with if_changed(stamp, NODE_PEERS / "package.json") as changed:
        if changed:
            run("npm", "install", "--ignore-scripts", "--no-audit", "--no-fund", cwd=NODE_PEERS)


def install_python_bullmq() -> None:
    """Each version gets an environment of its own, since its pins conflict with ours."""
    for pins in sorted((ROOT / "requirements").glob("pybullmq*.txt")):
        venv = TOOLS / pins.stem
        create_venv(venv)
        with if_changed(venv / "peers.stamp", pins) as changed:
            if changed:
                pip_install(venv, "-r", pins)


def install_apart(name: str) -> None:
    """Into a folder that a test puts first on its import path."""
    target, pins = TOOLS / name, ROOT / "requirements" / f"{name}.txt"
    with if_changed(target / f"{name}.stamp", pins) as changed:
        if changed:
            pip_install(VENV, "--no-deps", "--upgrade", "--target", target, "-r", pins)


def install_django6() -> None:
    """The tests' packages once more, with Django 6, which needs Python 3.12 or newer."""
    venv, python = TOOLS / "django6", sys.executable
    if sys.version_info < (3, 12):
        provide(NEWER_PYTHON)
        python = NEWER_PYTHON.commands[0]
    create_venv(venv, python)
    files = [ROOT / "requirements" / f"{name}.txt" for name in ("app", "dev", "django6")]
    with if_changed(venv / "django6.stamp", ROOT / "pyproject.toml", *files) as changed:
        if changed:
            lines = (line for file in files for line in file.read_text().splitlines())
            pins = {line.partition("==")[0]: line for line in lines if "==" in line}
            pip_install(venv, "--no-compile", *pins.values(), "-e", ".")


def provide(program: Program) -> None:
    """Make a recent enough version of the program reachable on PATH or in .tools/bin."""
    if find(program):
        return
    conda = next(filter(shutil.which, ("micromamba", "mamba", "conda")), None)
    managers = list(filter(shutil.which, ("apt-get", "dnf", "brew")))
    if conda and "conda" in program.packages:
        # For an ordinary user conda-forge comes first: it needs no sudo and starts no service.
        is_first = program.is_better_from_conda or not IS_ROOT
        managers.insert(0 if is_first else len(managers), conda)
    for manager in managers:
        try:
            if manager == conda:
                options = ("--yes", "--quiet", "--override-channels", "--channel", "conda-forge")
                target = TOOLS / program.commands[0]
                run(conda, "create", *options, "--prefix", target, program.packages["conda"])
            else:
                install_from_system(manager, program.packages[manager])
        except (subprocess.CalledProcessError, FileNotFoundError) as error:
            print(f"setup: {manager} could not install {program.title}: {error}", flush=True)
        if find(program):
            return
    sys.exit(
        f"setup: {program.title} is needed, and no package manager here could install it. Put "
        f"{program.commands[0]}, version {program.least_version} or newer, on PATH and try again."
    )


def install_from_system(manager: str, packages: str) -> None:
    sudo = () if IS_ROOT or manager == "brew" else ("sudo",)
    if manager == "apt-get":
        run(*sudo, manager, "update", "-qq")
        apt = (*sudo, "env", "DEBIAN_FRONTEND=noninteractive", manager)
        run(*apt, "install", "-qq", "--no-install-recommends", *packages.split())
    else:
        run(*sudo, manager, "install", *(["-y"] if manager == "dnf" else []), *packages.split())


def find(program: Program) -> bool:
    """Look for the program. If its usual name would not reach it, add it to .tools/bin."""
    main, *others = program.commands
    hidden = (str(TOOLS / main / "bin"), *program.hidden_in)
    for path in [None, *(folder for pattern in hidden for folder in glob(pattern))]:
        for name in (main, *program.other_names):
            found = [shutil.which(command, path=path) for command in (name, *others)]
            if all(found) and major_version(found[0]) >= program.least_version:
                for command, target in zip(program.commands, found, strict=True):
                    if shutil.which(command) != target:
                        add_launcher(command, target)
                return True
    return False


def major_version(program: str) -> int:
    version = re.search(r"(\d+)\.\d", output_of(program, "--version").removeprefix(program))
    return int(version[1]) if version else 0


def add_launcher(command: str, target: str) -> None:
    # A script, not a symlink: some programs look for their files beside the name they ran under.
    launcher = TOOLS / "bin" / command
    launcher.parent.mkdir(parents=True, exist_ok=True)
    launcher.write_text(f'#!/bin/sh\nexec {shlex.quote(target)} "$@"\n')
    launcher.chmod(0o755)


STEPS: dict[str, Callable[[], None]] = {
    "app": lambda: install_python_packages("app"),
    "dev": lambda: install_python_packages("dev"),
    "redis": lambda: provide(REDIS),
    "bullmq": install_bullmq,
    "pybullmq": install_python_bullmq,
    "chromium": lambda: provide(CHROMIUM),
    "postgres": lambda: provide(POSTGRES),
    "mysql": lambda: provide(MYSQL),
    "django6": install_django6,
    "sentry2": lambda: install_apart("sentry2"),
    "celery": lambda: install_apart("celery"),
    "promtool": lambda: provide(PROMTOOL),
    "luacheck": lambda: provide(LUACHECK),
}


def main(steps: list[str]) -> None:
    if sys.version_info < (3, 11):  # noqa: UP036 (this runs before anything checks the version)
        sys.exit("setup: Python 3.11 or newer is needed. Name one: make PYTHON=python3.12 ...")
    os.environ["PATH"] = f"{TOOLS / 'bin'}{os.pathsep}{os.environ['PATH']}"
    try:
        for step in steps:
            STEPS[step]()
    except subprocess.CalledProcessError as error:
        sys.exit(f"setup: {error}")


if __name__ == "__main__":
    main(sys.argv[1:])
