"""Tests for `pgviz.lessons.levels.knobs.level`."""

import pytest

from pgviz.utils.errors import BadInputError
from tests.support.levels import MANUAL_P_LEVEL, STEP_BUDGET_LEVEL, read_levels
from tests.support.levels import write_levels as write_levels


@pytest.mark.parametrize(
    ("overrides", "message_pattern"),
    [
        ({"updates": None}, "exactly one of updates and steps"),
        ({"steps": "10"}, "exactly one of updates and steps"),
        ({"hint": None}, "hint is required"),
        ({"anser": "1"}, "Did you mean 'answer'"),
        ({"claims": '"score is above 0"'}, "one per star"),
        ({"claims": '["score is above 0", [], "score is above 0"]'}, "one per star"),
        (
            {"claims": '["11 runs end above 0", "p is above 0", "p is above 0"]'},
            "must be from 1 to 10",
        ),
        (
            {"claims": '["2 is above 0", "p is above 0", "p is above 0"]'},
            "must reference a measure",
        ),
        ({"claims": '["kl is above 0", "p is above 0", "p is above 0"]'}, "Unknown measure"),
        ({"claims": '["n runs end above 0", "p is above 0", "p is above 0"]'}, "Unknown measure"),
        ({"knobs": '["lr", "gamma", "batch", "credit"]'}, "1 to 3"),
        ({"knobs": '"method"'}, '"method" is not an allowed value'),
        ({"knobs": '["lr", "gama"]'}, "Did you mean 'gamma'"),
        ({"knobs": '["lr", "epochs"]'}, "epochs in knobs has no effect"),
        ({"knobs": '"p"', "settings": '{ env = "lake" }'}, "Unknown lake hyperparameter"),
        ({"changes": '"3:lr=1"'}, "Remove lr from changes"),
        ({"answer": "{ gamma = 0.5 }"}, "Unknown adjustable setting 'gamma'"),
        ({"answer": "{ lr = 0.3 }"}, "lr must be a keyboard-selectable .*got 0.3"),
        ({"answer": "{ lr = -1 }"}, "above 0"),
        (MANUAL_P_LEVEL | {"answer": "{ p = 0.586 }"}, "at most 2 decimal places"),
        (MANUAL_P_LEVEL | {"updates": None, "steps": "9"}, "when hold = true"),
        (STEP_BUDGET_LEVEL | {"runs": "51"}, "at most 50"),
        ({"settings": '{ env = "not_named:World-v0" }'}, "pass the reference to --env"),
        ({"changes": '"1:method=not_named.py:Method"'}, "pass the reference to --method"),
    ],
)
def test_invalid_level_error_names_card_and_cause(write_levels, overrides, message_pattern):
    with pytest.raises(BadInputError, match=f"levels.toml, card 2 .*{message_pattern}"):
        read_levels(write_levels({}, overrides))


def test_seed_key_equals_a_seed_in_settings(write_levels):
    in_settings = MANUAL_P_LEVEL | {"settings": "{ hold = true, start-p = 0.95, seed = 7 }"}
    first, second = read_levels(write_levels(MANUAL_P_LEVEL | {"seed": "7"}, in_settings))
    assert (first.settings, first.fingerprint) == (second.settings, second.fingerprint)


def test_fingerprint_ignores_case_whitespace_and_encoding(write_levels):
    path = write_levels()
    (original,) = read_levels(path)
    text = (
        path.read_text()
        .replace('"lr"', '" LR "')
        .replace("knobs", "Knobs")
        .replace(" runs ", "  Runs ")
    )
    path.write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert read_levels(path)[0].fingerprint == original.fingerprint
