"""A small program in the format of a bug level's listings."""

from pgviz.worlds.defaults import make_settings

SETTINGS = make_settings(
    {"env": "lake", "holes": (3, 12), "gamma": 0.9, "lr": 0.4, "batch": 4, "max_steps": 20}
)
SOURCE = """\
logits = torch.zeros(16, 4, requires_grad=True)
def choose(cell):
    return torch.multinomial(logits[cell].softmax(0), 1)
for cells, actions, rewards in play(choose):
    returns = [0]
    for reward in reversed(rewards):
        returns.insert(0, reward + gamma * returns[0])
    returns = torch.tensor(returns[:-1])
    weights = returns - baseline(cells)
    log_probs = logits.log_softmax(1)[cells, actions]
    loss = -(weights * log_probs).sum()
    logits.data -= lr * torch.autograd.grad(loss, logits)[0]
"""
LISTING = SOURCE.replace(
    "loss = -(weights * log_probs).sum()",
    """loss = (weights * log_probs).sum()  # the negated objective
    | loss = -(weights * log_probs).sum()
    | loss = -log_probs.sum()
    | loss = undefined_name""",
)
"""`SOURCE` without the minus sign in line 11. Its first candidate is the fix."""

BUG_LEVEL = {
    "kind": '"bug"',
    "claims": '["fixed bugs are above 0", "fixed bugs are above 1", "wrong guesses are below 1"]',
    "bugs": '["missing-minus", "ignored-policy", "no-step"]',
    "rounds": "2",
    "tries": "2",
    "updates": "20",
} | dict.fromkeys(("settings", "knobs", "runs", "answer"))
"""Overrides for `write_levels`."""


def make_listing_level(listing=LISTING):
    return BUG_LEVEL | {"bugs": None, "rounds": "1", "listings": f"['''\n{listing}''']"}
