"""The `queuedeck` script: short names for management commands, run on the standalone site."""

import os
import sys
from contextlib import ExitStack
from importlib.metadata import version
from tempfile import TemporaryDirectory

from queuedeck.startup import collector_paused, import_drf_alone

with collector_paused():
    import django
    from django.core.exceptions import ImproperlyConfigured
    from django.core.management import execute_from_command_line, get_commands, load_command_class

    from queuedeck.site.assets import collect_static
    from queuedeck.site.datadir import DataDir
    from queuedeck.site.flags import FLAGS, move_to_environment
    from queuedeck.site.processes import exit_on_signals

SETTINGS = "queuedeck.site.settings"
USAGE = """\
usage: queuedeck COMMAND [options]

  serve        Run the console, with a private Redis unless --redis is given.
  demo         Run the console on lifelike traffic, in a Redis of its own.
  worker       Run job handlers.
  token        Print a new API token for a user.
  login-link   Print a one-time link that signs a user in.
  password     Set a user's password.

  status       List the queues, with their counts and what holds them back.
  jobs         List or search jobs.
  failures     Group the failed jobs by cause.
  retry        Retry many jobs. Likewise cancel, promote, reschedule and delete.
  pause        Pause a queue. Likewise resume, clean and drain.
  help         List every command that reads or acts.

`queuedeck COMMAND --help` lists a command's options. Django's own commands work too.
"""
# The demo adds and deletes jobs, so it must never find its way to anyone's real data.
NOT_FOR_THE_DEMO = ("--redis", "--config", "--read-only")


def main() -> None:
    _refuse_foreign_flags(sys.argv[1:])
    arguments = move_to_environment(sys.argv[1:])
    if arguments == ["--version"]:
        return print(version("queuedeck"))
    if not arguments or arguments[0] in ("-h", "--help"):
        return print(USAGE, end="")
    if not hasattr(os, "fork"):
        sys.exit("queuedeck: This needs Linux, macOS or WSL. On Windows, use a Django project.")
    name = arguments[0].removeprefix("queuedeck_")
    if name == "worker" and os.getenv("DJANGO_SETTINGS_MODULE", SETTINGS) != SETTINGS:
        advice = "For a project's worker, run `manage.py queuedeck_worker`."
        print(f"queuedeck: DJANGO_SETTINGS_MODULE is not used. {advice}", file=sys.stderr)
    os.environ["DJANGO_SETTINGS_MODULE"] = SETTINGS
    # As with `python -m`: handlers and hooks are imported from the current directory. It goes
    # last, so that no stray file there stands in for a library.
    sys.path.append(os.getcwd())
    try:
        with ExitStack() as stack:
            if name in ("serve", "demo"):
                exit_on_signals()
            if name == "demo":
                _isolate_demo(stack)
            _run(name, arguments)
    except ImproperlyConfigured as error:
        sys.exit(f"queuedeck: {error}")


def _refuse_foreign_flags(given: list[str]) -> None:
    """Elsewhere a flag that a command has no use for does no harm. These would mislead."""
    command = given[0].removeprefix("queuedeck_") if given else ""
    flags = {argument.partition("=")[0] for argument in given}
    if command == "demo" and (found := flags.intersection(NOT_FOR_THE_DEMO)):
        sys.exit(f"queuedeck: {min(found)} is for `serve`. The demo runs in a Redis of its own.")
    if command == "worker" and "--read-only" in flags:
        sys.exit("queuedeck: --read-only is for `serve`. A worker has to write.")


def _isolate_demo(stack: ExitStack) -> None:
    for name in NOT_FOR_THE_DEMO:
        os.environ.pop(FLAGS[name].variable, None)
    os.environ.pop("DATABASE_URL", None)
    if "QUEUEDECK_DATA_DIR" not in os.environ or DataDir.from_environment().source():
        directory = stack.enter_context(TemporaryDirectory(prefix="queuedeck-demo-"))
        os.environ["QUEUEDECK_DATA_DIR"] = directory


def _run(name: str, arguments: list[str]) -> None:
    with collector_paused():
        if name not in ("serve", "demo", "worker"):
            import_drf_alone()
        django.setup()
    ours = f"queuedeck_{name.replace('-', '_')}"
    if ours in get_commands():
        load_command_class("queuedeck", ours).run_from_argv(["queuedeck", name, *arguments[1:]])
    elif arguments == ["help"]:
        load_command_class("queuedeck", "queuedeck").print_help("queuedeck", "")
    elif name == "queuedeck":  # As in a project, where it is `manage.py queuedeck status`.
        _operate(arguments[1:])
    elif name in get_commands() or name == "help":
        if name == "runserver":
            collect_static(DataDir.from_environment())  # Pages cannot name their styles without.
        execute_from_command_line(["queuedeck", *arguments])
    else:
        _operate(arguments)


def _operate(arguments: list[str]) -> None:
    with collector_paused():
        command = load_command_class("queuedeck", "queuedeck")
    command.run_from_argv(["queuedeck", "", *arguments])
