"""Tests for `pgviz.views.formulas`."""

from itertools import product

import numpy as np
import pytest

from pgviz.ui.typeset import typeset_formula
from pgviz.views.formulas import build_formulas
from pgviz.views.panels.maths import FORMULA_SIZE
from pgviz.worlds.defaults import make_settings


def build_tex(**overrides):
    return " ".join(formula.tex for formula in build_formulas(make_settings(overrides)))


def test_formulas_include_reward_shift():
    assert "G_t = r_t + 2 +" in build_tex(reward_shift=2)
    assert r"\delta_t = r_t - 0.5 +" in build_tex(reward_shift=-0.5, method="ppo")


def test_every_formula_typesets_and_differs_between_settings():
    options = {
        "baseline": ["none", "constant", "running", "batch", "value"],
        "credit": ["to-go", "total"],
        "normalize": ["none", "episode", "batch"],
        "gamma_t": [False, True],
        "entropy": [0, 0.01],
        "optimizer": ["sgd", "adam"],
    }
    combinations = [
        dict(zip(options, values, strict=True)) for values in product(*options.values())
    ]
    pages = {
        tuple(formula.tex for formula in build_formulas(make_settings({"batch": 2, **combination})))
        for combination in combinations
    }
    assert len(pages) == len(combinations)
    assert all(typeset_formula(tex, 20).is_valid for tex in {tex for page in pages for tex in page})


@pytest.mark.parametrize(
    "overrides", [{"method": "actor-critic"}, {"method": "ppo"}, {"method": "ppo", "clip": "off"}]
)
def test_method_formulas_fit_panel_width(overrides):
    settings = make_settings({"env": "cartpole", "entropy": 0.01, "gamma_t": True, **overrides})
    texts = [formula.tex for formula in build_formulas(settings)]
    assert all(typeset_formula(tex, FORMULA_SIZE).is_valid for tex in texts)
    assert all(0 < typeset_formula(tex, FORMULA_SIZE).alpha.shape[1] < 760 for tex in texts)
    assert any("clip" in tex for tex in texts) == (overrides == {"method": "ppo"})


def test_weight_formula_discounts_after_subtracting_baseline():
    overrides = {"gamma_t": True, "credit": "total", "baseline": "value"}
    assert r"w_t = \gamma^t\, (G_0 - V(s_t))" in [
        formula.tex for formula in build_formulas(make_settings(overrides))
    ]


@pytest.mark.parametrize(
    "overrides",
    [{}, {"method": "ppo"}, {"method": "ppo", "epochs": 1}, {"update": "per-step"}, {"hold": True}],
)
def test_objective_panel_shows_update_equation_only_when_it_holds(launch, overrides):
    pilot = launch(paused=True, view="instruments", **overrides).press(
        "u", *"cc" * ("method" in overrides)
    )
    update = pilot.playhead.update
    is_plain_gradient_step = np.allclose(
        update.theta_after - update.theta_before, update.settings.lr * update.gradient
    )
    assert "true dJ/dθ" in pilot.get_text()
    assert ("Δθ = α × estimate" in pilot.get_text()) == is_plain_gradient_step


def test_formulas_sum_over_one_optimizer_step():
    assert r"\dfrac{4}{16} \ \sum_{t \in \mathrm{minibatch}}" in build_tex(env="pendulum")
    assert r"\sum" not in build_tex(update="per-step")
