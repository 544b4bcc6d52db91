"""The comparison of a program with REINFORCE."""

import pytest

from pgviz.training.programs.checker import find_fault
from tests.support.programs import SOURCE


@pytest.mark.parametrize(
    ("old_code", "new_code", "expected_fault"),
    [
        ("", "", None),
        (" - baseline(cells)", "", None),
        ("log_softmax(1)", "softmax(1).log()", None),
        ("reversed(rewards)", "rewards", "returns"),
        ("gamma * ", "", "returns"),
        ("returns - baseline", "returns + baseline", "weights"),
        ("loss = -", "loss = ", "reversed update"),
        ("-= lr", "-= 0", "no update"),
        ("log_softmax(1)", "softmax(1)", "update"),
        (
            "logits.data -= lr * torch.autograd.grad(loss, logits)[0]",
            "loss.backward(); logits.data -= lr * logits.grad",
            "update",
        ),
        ("torch.multinomial(logits[cell].softmax(0), 1)", "logits[cell].argmax()", "sampling"),
        ("softmax(0)", "softmax(0).softmax(0)", "sampling"),
        ("logits[cell].softmax(0)", "logits.softmax(0)[cell]", "sampling"),
        ("logits[cell]", "logits[0]", "sampling"),
        (", requires_grad=True", "", "error"),
    ],
)
def test_first_fault_is_identified(old_code, new_code, expected_fault):
    assert old_code in SOURCE
    assert find_fault(SOURCE.replace(old_code, new_code), 0.9, 0.4) == expected_fault


def test_two_cancelling_sign_errors_are_a_fault():
    source = SOURCE.replace("returns - baseline(cells)", "baseline(cells) - returns")
    assert find_fault(source.replace("loss = -", "loss = "), 0.9, 0.4) == "weights"
