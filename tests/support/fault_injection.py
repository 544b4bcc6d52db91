"""Correct training scripts in several styles, and the source edits that inject each fault."""

import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

import pgviz
from pgviz.auditing import loader
from pgviz.auditing.diagnosis import compute_verdict
from pgviz.auditing.experiments.rerun import RerunFinished, ScriptRerunner
from pgviz.auditing.experiments.runner import run_experiments
from pgviz.auditing.trace_log import TraceLog
from pgviz.auditing.tracer.script_tracer import ScriptTracer
from tests.support.helpers import ROOT

SCRIPT_DIRECTORY = ROOT / "tests/support/scripts"
UPDATE_COUNTS = {"per_episode": 3, "manual_update": 4, "shared_trunk": 3}
DEFAULT_UPDATE_COUNT = 2
STALE_GRADIENT = "stale-gradient", "    optimizer.zero_grad()\n", ""
NO_OPTIMIZER_STEP = "no-update", "    optimizer.step()\n", ""
CLEARED_GRADIENT = (
    "no-update",
    "    optimizer.step()\n",
    "    optimizer.zero_grad()\n    optimizer.step()\n",
)
GREEDY_ACTION = "not-sampled", "distribution.sample()", "distribution.probs.argmax(-1)"

FAULTS = {
    "per_episode": [
        ("sign", "-(torch.cat", "(torch.cat"),
        ("returns-order", "insert(0, running_sum)", "append(running_sum)"),
        ("returns-order", "reversed(rewards)", "rewards", "insert(0, running_sum)", "append(running_sum)"),
        ("across-episodes", "    rewards.clear()\n", ""),
        ("broadcast", "torch.cat(log_probs)", "torch.stack(log_probs)"),
        ("reward-ignored", "loss = ", "loss = torch.cat(log_probs).sum() + sum(rewards)  # "),
        ("no-log", "distribution.log_prob(action)", "distribution.probs[:, action.item()]"),
        ("double-softmax", "Categorical(policy", "Categorical(logits=policy"),
        GREEDY_ACTION,
        ("not-sampled", "action.item())", "env.action_space.sample())"),
        STALE_GRADIENT,
        NO_OPTIMIZER_STEP,
        CLEARED_GRADIENT,
        ("no-update", "torch.cat(log_probs)", "torch.tensor(log_probs, requires_grad=True)"),
        ("no-update", "Adam(policy.parameters()", "Adam(nn.Linear(4, 2).parameters()"),
        ("no-update", "    loss.backward()\n", ""),
        ("no-update", "lr=0.01", "lr=0"),
        ("steps-dropped", "-(torch.cat(log_probs) * returns[: len(log_probs)]).sum()", "-log_probs[-1] * returns[-1]"),
    ],
    "batched": [
        ("sign", "-(log_probs", "(log_probs"),
        ("returns-order", "torch.tensor(returns) -", "torch.tensor(returns).flip(0) -"),
        ("returns-order", "torch.tensor(returns) -", "torch.tensor(returns).roll(1) -"),
        ("returns-order", "reversed(range(len(rewards)))", "range(len(rewards))", "ends[t])", "ends[t - 1])"),
        ("returns-order", "torch.tensor(returns) -", "torch.tensor(returns).view(3, -1).flip(0).ravel() -"),
        ("across-episodes", " * (not ends[t])", ""),
        ("across-episodes", "    states, actions, rewards, ends = [], [], [], []\n", "", "baseline = 0.0", "baseline, states, actions, rewards, ends = 0.0, [], [], [], []"),
        ("broadcast", ".squeeze(1)", ""),
        ("no-log", "F.log_softmax", "F.softmax"),
        ("double-softmax", "F.log_softmax(logits,", "F.log_softmax(logits.softmax(1),"),
        ("not-sampled", "torch.multinomial(probs, 1)", "probs.argmax()"),
        ("not-sampled", "policy(torch.tensor(states[-1])),", "policy(torch.tensor(states[-1])) / 1.5,"),
        ("not-sampled", "logits, dim=1", "logits, dim=0"),
        STALE_GRADIENT,
        NO_OPTIMIZER_STEP,
        CLEARED_GRADIENT,
        ("baseline-added", "torch.tensor(returns) -", "torch.tensor(returns) +"),
        ("no-update", "-(log_probs *", "-(log_probs.detach().requires_grad_() *"),
    ],
    "manual_update": [
        ("sign", "theta += ", "theta -= "),
        ("returns-order", "action_probs[t]", "action_probs[-1 - t]", "0.98**t * ", ""),
        ("across-episodes", "    running_sum = 0.0\n", "", "for _ in range(updates)", "running_sum = 0.0\nfor _ in range(updates)"),
        ("no-log", "torch.log(action_probs[t])", "action_probs[t]"),
        ("double-softmax", "probs = policy(state)", "probs = policy(state).softmax(0)"),
        ("not-sampled", "np.random.choice(2, p=p / p.sum())", "p.argmax()"),
        ("not-sampled", "p=p / p.sum()", "p=p**2 / (p**2).sum()"),
        ("stale-gradient", "    theta.grad = None\n", ""),
        ("no-update", "theta += ", "new_theta = theta + "),
    ],
    "shared_trunk": [
        ("sign", "-(torch.stack", "(torch.stack"),
        ("returns-order", "returns[::-1]", "returns"),
        ("returns-order", "returns[::-1]", "returns[::-1][1:] + [0.0]"),
        ("across-episodes", "returns, running_sum = [], 0.0", "returns = []"),
        ("broadcast", "torch.cat(values)", "torch.stack(values)"),
        ("no-log", "torch.stack(log_probs)", "torch.stack(log_probs).exp()"),
        ("double-softmax", "self.actor(hidden))", "self.actor(hidden).softmax(0))"),
        GREEDY_ACTION,
        ("baseline-not-detached", "advantages.detach()", "advantages"),
        ("baseline-added", "- torch.cat(values)", "+ torch.cat(values)"),
        STALE_GRADIENT,
        NO_OPTIMIZER_STEP,
        ("no-update", "torch.stack(log_probs)", "torch.tensor(log_probs)", "- 0.05 * torch.stack(entropies).mean()", ""),
    ],
    "gaussian": [
        ("sign", "-(torch.stack", "(torch.stack"),
        ("returns-order", "insert(0, running_sum)", "append(running_sum)"),
        ("across-episodes", " * (not ends[t])", ""),
        ("broadcast", "log_prob(action).sum()", "log_prob(action)"),
        ("no-log", "log_prob(action).sum()", "log_prob(action).sum().exp()"),
        ("not-sampled", "distribution.sample()", "distribution.mean.detach()"),
        ("not-sampled", "distribution.sample()", "(distribution.mean + 0.3 * torch.randn(1)).detach()"),
        ("not-sampled", "action.detach().clamp", "distribution.mean.detach().clamp"),
        ("action-not-detached", "distribution.sample()", "distribution.rsample()"),
        ("baseline-not-detached", "advantages.detach()", "advantages"),
        STALE_GRADIENT,
        NO_OPTIMIZER_STEP,
    ],
    "tabular": [
        ("sign", "-(log_probs", "(log_probs"),
        ("returns-order", "rewards[t:]", "rewards[: t + 1]"),
        ("returns-order", "rewards[t:]", "rewards[t + 1 :]"),
        ("broadcast", "torch.tensor(returns)", "torch.tensor(returns)[:, None]"),
        ("broadcast", "-(log_probs *", "-(log_probs.mean() *"),
        ("no-log", "torch.log_softmax", "torch.softmax"),
        ("double-softmax", "log_softmax(policy,", "log_softmax(policy.softmax(1),"),
        ("not-sampled", "torch.multinomial(policy[state].softmax(0), 1)", "policy[state].argmax()"),
        STALE_GRADIENT,
        NO_OPTIMIZER_STEP,
        ("no-update", "SGD([policy]", "SGD([policy.detach().clone().requires_grad_()]"),
    ],
    "td_actor_critic": [
        ("sign", "-(log_probs", "(log_probs"),
        ("wrong-bootstrap", "critic(next_states)", "critic(states)"),
        ("wrong-bootstrap", "critic(next_states)", "critic(next_states[-1:])"),
        ("wrong-bootstrap", "critic(next_states)", "critic(states.roll(1, 0))"),
        ("wrong-bootstrap", "rewards + 0.97", "rewards - 0.97"),
        ("wrong-bootstrap", "LENGTH = 8", "LENGTH = 1", "critic(next_states)", "critic(states)"),
        ("baseline-added", "(targets - values).detach()", "(targets + values).detach()"),
        ("across-episodes", " * ~is_terminal", ""),
        ("across-episodes", "LENGTH = 8", "LENGTH = 1", " * ~is_terminal", ""),
        ("stale-observation", "if done else next_state", "if done else state"),
    ],
    "episodic_ppo": [
        ("sign", "(-objective", "(objective"),
        ("across-episodes", " * (not ends[t])", ""),
        ("across-episodes", "4, 500", "4, 12", " or t == MAX_LENGTH - 1", ""),
        ("returns-order", "= rewards[t] + 0.96", "= rewards[t] + 0.96**t"),
        ("wrong-clip", "1.2) * advantages", "1.2)"),
        ("wrong-clip", "torch.min(", "torch.max("),
        ("wrong-clip", "torch.min(ratios * advantages, ", "("),
        ("wrong-clip", "ratios.clamp(0.8, 1.2) * advantages", "(ratios * advantages).clamp(0.8, 1.2)"),
        ("stale-old-policy", "    old_policy.load_state_dict(policy.state_dict())\n", ""),
        ("stale-old-policy", "copy.deepcopy(policy)", "nn.Sequential(nn.Linear(4, 16), nn.Tanh(), nn.Linear(16, 2))"),
        ("stale-old-policy", "torch.stack(old_log_probs)", "log_probs.detach()"),
    ],
    "vector_ppo": [
        ("sign", "-torch.min", "torch.min"),
        ("returns-order", "weights = advantages.flatten()", "weights = advantages.flip(0).flatten()"),
        ("returns-order", "weights = advantages.flatten()", "weights = advantages.roll(1, 0).flatten()"),
        ("across-episodes", "1 - ends[t]", "1"),
        ("across-episodes", "0.9 * not_done", "0.9"),
        ("broadcast", "advantages.flatten()[rows]", "advantages.flatten()[rows, None]"),
        ("broadcast", "critic(flat[rows]).squeeze(1)", "critic(flat[rows])"),
        ("double-softmax", "nn.Linear(16, action_count))", "nn.Linear(16, action_count), nn.Softmax(-1))"),
        GREEDY_ACTION,
        ("baseline-not-detached", "weights = advantages.flatten()[rows]", "weights = targets[rows] - critic(flat[rows]).squeeze(1)"),
        ("stale-gradient", "            optimizer.zero_grad()\n", ""),
        ("no-update", "            optimizer.step()\n", ""),
    ],
}  # fmt: skip
"""For each style, tuples of a fault code followed by alternating old and new source text."""

NORMALIZE = "(returns - returns.mean()) / (returns.std() + 1e-8)"
CORRECT_VARIANTS = {
    "whole-episode credit": ("episodic_ppo", "returns = returns[:-1]", "starts = [0, *(np.flatnonzero(ends) + 1)]\n    returns = returns[np.repeat(starts[:-1], np.diff(starts))]"),
    "5-step returns": ("per_episode", "torch.tensor(returns)", "torch.tensor([sum(rewards[t : t + 5]) for t in range(len(rewards))])", NORMALIZE, "returns - 3"),
    "clipped weights": ("episodic_ppo", NORMALIZE, f"({NORMALIZE}).clamp(-1.5, 1.5)"),
    "median baseline": ("episodic_ppo", NORMALIZE, "returns - returns.median()"),
    "per-step baseline": ("episodic_ppo", NORMALIZE, "returns.clone()\n    ages = torch.tensor([t for n in np.diff([0, *(np.flatnonzero(ends) + 1)]) for t in range(n)])\n    for age in ages.unique():\n        advantages[ages == age] -= returns[ages == age].sum() / EPISODE_COUNT"),
    "shaped rewards": ("episodic_ppo", "rewards.append(reward)", "rewards.append(reward - 4 * abs(float(state[2])))"),
    "running reward scale": ("batched", "weights = torch.tensor(returns) - baseline", "weights = torch.tensor(returns) / (1 + abs(baseline))"),
    "loop limit": ("episodic_ppo", "4, 500", "4, 12"),
    "ignored time limit": ("per_episode", '"CartPole-v1"', '"CartPole-v1", max_episode_steps=6', "terminated or truncated", "terminated"),
    "one step per update": ("td_actor_critic", "LENGTH = 8", "LENGTH = 1"),
    "scaled rewards": ("td_actor_critic", "= rewards + 0.97", "= rewards / 8 + 1 + 0.97"),
    "normalized TD errors": ("td_actor_critic", "    log_probs = ", "    advantages = (advantages - advantages.mean()) / (advantages.std(correction=0) + 1e-3)\n    log_probs = "),
    "frozen target critic": ("td_actor_critic", "critic(next_states)", "target(next_states)", "optimizer = ", "import copy\ntarget = copy.deepcopy(critic).requires_grad_(False)\noptimizer = "),
    "no baseline in TD": ("td_actor_critic", "(targets - values).detach()", "targets"),
    "last step dropped": ("vector_ppo", "reversed(range(STEP_COUNT))", "reversed(range(STEP_COUNT - 1))"),
    "recurrent policy": ("per_episode", "policy = nn.Sequential(nn.Linear(4, 32), nn.ReLU(), ", "cell = nn.GRUCell(4, 32)\npolicy = nn.Sequential(", "policy.parameters()", "[*policy.parameters(), *cell.parameters()]", "    rewards.clear()", "    rewards.clear()\n    hidden = None", "torch.from_numpy(state)[None]", "hidden := cell(torch.from_numpy(state)[None], hidden)"),
    "compiled": ("per_episode", "optimizer = ", "policy = torch.compile(policy)\noptimizer = "),
    "unseeded": ("per_episode", "torch.manual_seed(seed)", "", "env.reset(seed=seed)", ""),
}  # fmt: skip
"""Correct updates that differ from the sample scripts, as a style followed by old and new text."""


def read_script_source(style, *edits):
    """Return the source of script `style` after `edits`, which alternate old and new text."""
    source = (SCRIPT_DIRECTORY / f"{style}.py").read_text(encoding="utf-8")
    for old, new in zip(edits[::2], edits[1::2], strict=True):
        assert old in source, old
        source = source.replace(old, new, 1)
    return source


def execute_source(source, *arguments, name="script.py"):
    """Execute `source` in this process with the command-line `arguments`, and return its globals."""
    variables = {"__name__": "__main__"}
    with patch.object(sys, "argv", [name, *map(str, arguments)]):
        exec(compile(source, name, "exec"), variables)
    return variables


def audit_sample_script(style, *edits, seed=0, update_count=None, flags=()):
    update_count = update_count or UPDATE_COUNTS.get(style, DEFAULT_UPDATE_COUNT)
    with pgviz.audit() as result:
        execute_source(read_script_source(style, *edits), seed, update_count, *flags)
    return result


class StoppingListener(TraceLog):
    """A `TraceListener` that stops the script when `pgviz audit` would."""

    def should_trace_next_update(self):
        return True

    def on_update(self, stats, trace):
        self.add_update(stats, trace)
        if self.has_enough_data:
            raise RerunFinished

    def on_trace_abandoned(self, termination):
        self.termination = termination
        raise RerunFinished


def trace_with_experiments(source, *arguments, rerun_seed=0):
    """Return the `Evidence` that `pgviz audit` collects from `source`, without starting a process."""
    log = StoppingListener()
    with tempfile.TemporaryDirectory() as directory:
        (script := Path(directory, "script.py")).write_text(source, encoding="utf-8")
        with patch.object(sys, "argv", [str(script), *map(str, arguments)]):
            rerunner = ScriptRerunner(rerun_seed)
            with suppress(RerunFinished), ScriptTracer(log) as tracer:
                loader.run_script(str(script))
                log.termination = tracer.finish_tracing(None)
            if any(trace.has_scored_steps for trace in log.initial_traces):
                log.experiments = run_experiments(
                    rerunner, log.initial_traces, tracer.is_manual_ascent
                )
    return log.copy_evidence()


def audit_with_experiments(source, *arguments, rerun_seed=0):
    """Return the `Verdict` that `pgviz audit` gives `source`."""
    return compute_verdict(trace_with_experiments(source, *arguments, rerun_seed=rerun_seed))
