"""What is remembered of other texts must never hide a clue."""

from queuecore.model.masking.clues import CLUES, clues_in

SECRETS = ["PassWord=x", "ya29." + "a" * 30, "IDENTIFIED BY 'x'", "2fa_code: 1", "é API_KEY=x"]


def test_a_clue_is_found_on_any_line_of_a_trace():
    assert not any("\n" in clue.piece for clue in CLUES)
    for secret in SECRETS:
        for count in range(5):
            for at in range(count + 1):
                for end in ("", "\n", "\r\n\n"):
                    lines = ["  at frame 1"] * count
                    text = "\n".join([*lines[:at], secret, *lines[at:]]) + end
                    assert clues_in(text) == clues_in(text, list(CLUES)) != [], text
