"""The command line has whatever the catalogue and the API have."""

import pytest
from django.core.management import get_commands

from queuedeck.api.local import routes
from queuedeck.management.terminal.catalogue import REDUNDANT, all_commands, find_command
from queuedeck.management.terminal.tables import FURTHER_TABLES, TABLES
from queuedeck.services import catalogue
from queuedeck.services.actions import all_actions


def help_of(cli, capsys, name):
    with pytest.raises(SystemExit) as exit:
        cli(f"{name} --help")
    assert exit.value.code == 0
    return capsys.readouterr().out


def test_every_action_is_a_command_with_a_flag_for_each_argument(cli, capsys):
    for name, action in all_actions().items():
        command, shown = find_command(name), help_of(cli, capsys, name)
        assert command.action is action
        for argument in {*action.arguments, "reason"} - {"confirmation", *command.places}:
            assert ("-q" if argument == "q" else f"--{argument.replace('_', '-')}") in shown, name


def test_every_route_that_reads_is_a_command(cli, capsys):
    names = {route.operation.name for route in routes() if route.method == "get"}
    assert names >= TABLES.keys() - {table for _, table, _ in FURTHER_TABLES.values()}
    for name in names.difference(REDUNDANT):
        assert "--json" in help_of(cli, capsys, name)


def test_no_name_is_hidden_by_another_command_of_the_script():
    others = {name.removeprefix("queuedeck_").replace("_", "-") for name in get_commands()}
    assert not others & all_commands().keys()


def test_a_new_action_needs_no_word_in_the_command_line(cli, queue, monkeypatch):
    monkeypatch.setattr(catalogue, "_actions", dict(all_actions()))

    @catalogue.action(
        label="Greet",
        past="greeted",
        subject="job",
        permission=all_actions()["retry_job"].permission,
    )
    def greet_job(call):
        return catalogue.Result(f"Hello, {call.job.name}.")

    queue.add("world")
    try:
        for cached in (all_actions, all_commands):
            cached.cache_clear()
        assert cli("greet-job jobs 1").out == "Hello, world.\n"
    finally:
        for cached in (all_actions, all_commands):
            cached.cache_clear()
