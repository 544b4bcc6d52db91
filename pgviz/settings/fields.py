"""The field definitions of all built-in settings, from which flags, controls, reports and saved
files are derived.
"""

from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from pgviz.settings import corpus, parsers
from pgviz.settings.metadata import Knob, Metadata, Trait, make_125_series
from pgviz.utils.validation import ValidatedModel

METHODS_DIRECTORY = Path(__file__).parents[1] / "methods"
TEACHING_ORDER = ("reinforce", "actor-critic", "ppo")
"""The built-in methods that are listed first, from basic to advanced. Other methods follow
alphabetically.
"""
BUILT_IN_METHODS = sorted(
    (path.stem.replace("_", "-") for path in METHODS_DIRECTORY.glob("[!_]*.py")),
    key=lambda name: ((*TEACHING_ORDER, name).index(name), name),
)
SEED_COUNT = 2**63
MAX_STEP_LIMIT = 100_000
DEFAULT_POLE_LENGTH, DEFAULT_HOLES = 0.5, (5, 7, 11, 12)

DISCOUNT_VALUES = (0, 0.3, 0.5, 0.7, 0.8, 0.9, 0.95, 0.98, 0.99, 0.995, 1)
BASELINE_VALUES = (
    *(-100, -50, -30, -20, -15, -12, -10, -7, -5, -2),
    *(0, 1, 2, 3, 4, 6, 10, 20, 50, 100),
)
SHIFT_VALUES = (-100, -10, -5, -2, -1, -0.5, -0.1, 0, 0.1, 0.5, 1, 2, 5, 10, 100)
CRITIC_REQUIREMENT = "a critic: a method with a critic, or --baseline value"
OPTIMIZER_REQUIREMENT = "--max-kl off, since the KL limit sets the length of TRPO's step"


def _has_minibatches(settings: Any) -> bool:
    return settings.is_critic_used or "minibatches" in settings.method_info.reads


def _uses_optimizer(settings: Any) -> bool:
    return settings.max_kl == "off" or not settings.method_info.has_natural_gradient


class SettingFields(ValidatedModel):
    """The built-in settings. `World.defaults` supplies the values of fields without a default."""

    env: Annotated[str, Metadata(Trait.FIXED | Trait.TASK | Trait.IMPORTS_CODE)] = Field(
        description="corridor, cartpole, bandit, lake, pendulum, words, bandit3, pong, "
        "a Gymnasium id, or module:Id."
    )
    env_kwargs: Annotated[
        str | None,
        Metadata(Trait.FIXED | Trait.TASK | Trait.KEYWORD_ARGUMENTS, scope="gymnasium"),
        Field(max_length=100_000),
        BeforeValidator(parsers.normalize_keyword_arguments),
    ] = Field(
        None,
        description="Keyword arguments for a Gymnasium environment: map_name=8x8,is_slippery=false, or JSON.",
    )
    reset_options: Annotated[
        str | None,
        Metadata(Trait.FIXED | Trait.TASK | Trait.KEYWORD_ARGUMENTS, scope="gymnasium"),
        Field(max_length=100_000),
        BeforeValidator(parsers.normalize_keyword_arguments),
    ] = Field(
        None,
        description="Options for a Gymnasium environment's reset, in the syntax of --env-kwargs: goal=6.",
    )
    frame_stack: Annotated[int, Metadata(Trait.FIXED | Trait.EVALUATION, scope="gymnasium")] = (
        Field(
            1, ge=1, le=64, description="Number of consecutive observations in the policy's input."
        )
    )
    seed: Annotated[int, Metadata(Trait.EVALUATION | Trait.TRUE_GRADIENT)] = Field(
        0, ge=0, le=SEED_COUNT - 1, description="Random seed of the run."
    )
    lr: Annotated[
        float,
        Knob("learning rate α", make_125_series(-5, 1), symbol="α"),
        Metadata(
            Trait.UPDATE_STEP,
            dial_index=0,
            is_read=_uses_optimizer,
            requirement=OPTIMIZER_REQUIREMENT,
        ),
    ] = Field(gt=0, le=10, description="Learning rate: how far each update moves the policy.")
    gamma: Annotated[
        float,
        Knob("discount γ", DISCOUNT_VALUES, symbol="γ"),
        Metadata(Trait.METHOD_SPECIFIC | Trait.TRUE_GRADIENT, dial_index=4),
    ] = Field(
        ge=0,
        le=1,
        description="Discount factor: a reward k steps ahead is weighted by γ to the power k.",
    )
    baseline: Annotated[
        Literal["none", "constant", "running", "batch", "value"],
        Knob(
            "baseline",
            meanings={
                "none": "No baseline: each step is weighted by its raw return.",
                "constant": "Subtract one fixed number from every return.",
                "running": "Subtract a running mean of the returns seen so far.",
                "batch": "Subtract the mean return of the batch's other episodes at the same step.",
                "value": "Subtract V(s), a learned estimate of the return from this state.",
            },
        ),
        Metadata(Trait.METHOD_SPECIFIC, dial_index=5),
    ] = Field(description="The baseline that is subtracted from each return.")
    baseline_value: Annotated[
        float,
        Knob("constant b", BASELINE_VALUES, symbol="b"),
        Metadata(baseline="constant", dial_index=6),
    ] = Field(0.0, ge=-(10**9), le=10**9, description="The value of the constant baseline.")
    baseline_rate: Annotated[
        float,
        Knob("b's rate", make_125_series(-3, 0), basic=False),
        Metadata(Trait.UPDATE_STEP, baseline="running"),
    ] = Field(
        0.05,
        gt=0,
        le=1,
        description="Learning rate of the running baseline, for each step's return.",
    )
    credit: Annotated[
        Literal["to-go", "total"],
        Knob(
            "credit",
            meanings={
                "to-go": "Each action is credited only with the rewards that came after it.",
                "total": "Each action is credited with the whole episode's return, past rewards included.",
            },
        ),
        Metadata(Trait.METHOD_SPECIFIC),
    ] = Field(
        "to-go", description="The return of each step: the reward-to-go, or the episode's total."
    )
    gae_lambda: Annotated[
        float, Knob("GAE λ", DISCOUNT_VALUES, symbol="λ"), Metadata(Trait.METHOD_SPECIFIC)
    ] = Field(
        0.95,
        ge=0,
        le=1,
        description="GAE's λ: 0 bootstraps from the critic after one step, and 1 uses the full return.",
    )
    epochs: Annotated[
        int,
        Knob("epochs", (1, 2, 3, 4, 6, 10, 20, 40)),
        Metadata(Trait.METHOD_SPECIFIC | Trait.SCHEDULE),
    ] = Field(
        10, ge=1, le=100, description="Number of passes that PPO or GRPO makes over each batch."
    )
    clip: Annotated[
        Annotated[float, Field(gt=0, le=10)] | Literal["off"],
        Knob("clip ε", (0.02, 0.05, 0.1, 0.2, 0.3, 0.5, "off"), symbol="ε"),
        Metadata(Trait.METHOD_SPECIFIC | Trait.SCHEDULE),
    ] = Field(
        0.2,
        description="Clip range ε, or off: the objective clips each step's probability ratio to 1 ± ε.",
    )
    minibatches: Annotated[
        int,
        Metadata(
            Trait.METHOD_SPECIFIC | Trait.SCHEDULE | Trait.RESETTABLE,
            is_read=_has_minibatches,
            requirement=CRITIC_REQUIREMENT,
        ),
    ] = Field(
        1, ge=1, le=256, description="Number of minibatches per batch, for PPO and the critic."
    )
    minibatch_steps: Annotated[
        int,
        Metadata(
            Trait.RESETTABLE | Trait.ABSENT_IN_OLD_FILES,
            is_read=_has_minibatches,
            requirement=CRITIC_REQUIREMENT,
        ),
    ] = Field(
        1,
        ge=1,
        le=10**6,
        description="Minimum steps per minibatch. A small batch gets fewer minibatches.",
    )
    normalize: Annotated[
        Literal["none", "episode", "batch"],
        Knob(
            "normalize",
            meanings={
                "none": "Weights are used as they are.",
                "episode": "Weights get mean 0 and std 1 within each episode. Common, and biased.",
                "batch": "Weights get mean 0 and std 1 over all the steps of the batch.",
            },
        ),
        Metadata(Trait.METHOD_SPECIFIC),
    ] = Field(
        "none",
        description="Normalize weights to mean 0 and standard deviation 1, per episode or batch.",
    )
    batch: Annotated[
        int,
        Knob("episodes", tuple(2**exponent for exponent in range(9))),
        Metadata(Trait.EVALUATION, dial_index=7),
    ] = Field(
        ge=1,
        le=5000,
        description="Episodes averaged in each update. Four times as many halve the standard error.",
    )
    min_steps: Annotated[
        int, Metadata(Trait.RESETTABLE | Trait.ABSENT_IN_OLD_FILES, scope="network")
    ] = Field(
        0,
        ge=0,
        le=10**6,
        description="Minimum steps per update. Batches are collected until the minimum is reached.",
    )
    max_kl: Annotated[
        Annotated[float, Field(gt=0, le=100)] | Literal["off"],
        Knob(
            "max KL",
            (*make_125_series(-3, 0), "off"),
            applies=lambda settings: not settings.start_p,
            basic=False,
        ),
        Metadata(Trait.ABSENT_IN_OLD_FILES, scope="network"),
    ] = Field(
        "off",
        description="Trust region: the maximum KL divergence of an update. A larger update is scaled down.",
    )
    optimizer: Annotated[
        Literal["sgd", "adam"],
        Knob(
            "optimizer",
            meanings={
                "sgd": "Plain gradient ascent: θ moves by α times the estimate.",
                "adam": "Adam averages recent estimates and rescales them, so θ moves by about α at most.",
            },
            basic=False,
        ),
        Metadata(Trait.UPDATE_STEP, is_read=_uses_optimizer, requirement=OPTIMIZER_REQUIREMENT),
    ] = Field(description="The optimizer of the policy's parameters.")
    std_lr_scale: Annotated[
        float,
        Metadata(
            Trait.RESETTABLE | Trait.ABSENT_IN_OLD_FILES,
            is_read=_uses_optimizer,
            requirement=OPTIMIZER_REQUIREMENT,
        ),
    ] = Field(
        1.0,
        gt=0,
        le=1000,
        description="Learning rate of a Gaussian policy's ln σ, as a multiple of --lr.",
    )
    entropy: Annotated[
        float,
        Knob("entropy β", (0, *make_125_series(-3, 1)), basic=False, symbol="β"),
        Metadata(Trait.METHOD_SPECIFIC),
    ] = Field(
        0.0,
        ge=0,
        le=1000,
        description="Coefficient of the entropy bonus, which keeps the policy random.",
    )
    kl: Annotated[
        float,
        Knob(
            "KL penalty",
            (0, 0.1, 0.2, 0.5, 1, 1.5, 2, 3, 5, 10),
            applies=lambda settings: (
                settings.env == "words" or settings.kl > 0 or settings.method_info.has_kl_in_loss
            ),
        ),
        Metadata(Trait.TRUE_GRADIENT, dial_index=1),
    ] = Field(
        0.0,
        ge=0,
        le=1000,
        description="Coefficient of the KL penalty for diverging from the initial policy.",
    )
    divide_by_std: Annotated[
        bool,
        Knob(
            "÷ std",
            meanings={
                False: "Weights are plain differences from the group's mean, as in Dr. GRPO.",
                True: "Weights are divided by the group's std, so a close group pushes as hard as any.",
            },
        ),
        Metadata(Trait.METHOD_SPECIFIC, dial_index=2),
    ] = Field(True, description="GRPO divides each weight by its group's standard deviation.")
    divide_by_length: Annotated[
        bool,
        Knob(
            "÷ length",
            meanings={
                False: "Every step counts alike, as in Dr. GRPO.",
                True: "Each episode's loss is divided by its length, so a short one's steps count for more.",
            },
        ),
        Metadata(Trait.METHOD_SPECIFIC, dial_index=3),
    ] = Field(True, description="GRPO divides each episode's loss by its length.")
    gamma_t: Annotated[
        bool,
        Knob(
            "γᵗ factor",
            meanings={
                False: "Late steps count as much as early ones, as is common practice. Biased when γ < 1.",
                True: "Step t's weight is multiplied by γ to the power t, as the discounted return requires.",
            },
            applies=lambda settings: settings.gamma < 1 or settings.gamma_t,
            basic=False,
        ),
        Metadata(Trait.METHOD_SPECIFIC | Trait.TRUE_GRADIENT),
    ] = Field(False, description="Multiply step t's weight by γ to the power t.")
    update: Annotated[
        Literal["summed", "per-step"],
        Knob(
            "update",
            meanings={
                "summed": "Every step is scored at the same θ, and θ moves once.",
                "per-step": "The book's pseudocode: θ and the running baseline move after every step.",
            },
            applies=lambda settings: settings.update == "per-step",
        ),
        Metadata(Trait.METHOD_SPECIFIC),
    ] = Field("summed", description="Take one optimizer step per batch, or one per time step.")
    slippery: Annotated[
        bool,
        Knob(
            "slippery",
            meanings={
                False: "The agent goes where it chooses.",
                True: "The agent slides sideways 2 times in 3. On the default map, no policy scores 0.9.",
            },
            applies=lambda settings: settings.env == "lake",
        ),
        # Use `scope`, not `world`: a saved run of another world may contain a `slippery` change.
        Metadata(Trait.TASK | Trait.DYNAMICS, scope="lake"),
    ] = Field(False, description="Make the lake's ice slippery.")
    shared_start: Annotated[
        bool, Metadata(Trait.RESETTABLE | Trait.ABSENT_IN_OLD_FILES, world="pendulum")
    ] = Field(
        False,
        description="Start all pendulum episodes of a batch in the same state, as replies share a prompt.",
    )
    reward_shift: Annotated[
        float, Knob("reward shift", SHIFT_VALUES, basic=False), Metadata(Trait.REWARD_SHAPING)
    ] = Field(
        0.0,
        ge=-(10**6),
        le=10**6,
        description="Constant added to every reward for training. Reported scores exclude it.",
    )
    pole_length: Annotated[
        float,
        Knob("pole length", (0.1, 0.15, 0.25, 0.35, 0.5, 0.75, 1, 1.5, 2), basic=False),
        Metadata(Trait.TASK | Trait.DYNAMICS | Trait.GEOMETRY, world="cartpole"),
    ] = Field(
        DEFAULT_POLE_LENGTH,
        ge=0.05,
        le=5,
        description="Distance from the hinge to the pole's middle, in metres. A short pole falls faster.",
    )
    opponent: Annotated[
        Literal["scripted", "self"],
        Knob(
            "opponent",
            meanings={
                "scripted": "It trains against a script that follows the ball, slowly.",
                "self": "It trains against its own mirror image. Its curve is still against the script.",
            },
        ),
        Metadata(Trait.EVALUATION | Trait.TRUE_GRADIENT, world="pong", dial_index=1),
    ] = Field(
        "scripted", description="Pong's opponent in training: a script, or the policy itself."
    )
    holes: Annotated[
        tuple[int, ...],
        Metadata(Trait.TASK | Trait.DYNAMICS | Trait.GEOMETRY | Trait.RESETTABLE, world="lake"),
        BeforeValidator(parsers.parse_holes),
    ] = Field(
        DEFAULT_HOLES,
        description="Cell indices of the lake's holes, as in 5,7,11,12, or none. The start is 0.",
    )
    payouts: Annotated[
        tuple[float, ...],
        Metadata(Trait.FIXED | Trait.TASK, world="bandit3"),
        BeforeValidator(parsers.parse_payouts),
    ] = Field(
        (1.0, 0.8, 0.0), description="Rewards of the three-armed bandit's arms, as in 1,0.8,0."
    )
    start_probs: Annotated[
        tuple[float, ...],
        Metadata(Trait.FIXED | Trait.EVALUATION, world="bandit3"),
        BeforeValidator(parsers.parse_probabilities),
    ] = Field(
        (0.02, 0.18, 0.8),
        description="Initial probabilities of the three arms, as in 0.02,0.18,0.8, or uniform.",
    )
    sentences: Annotated[
        str | None,
        Metadata(
            Trait.FIXED | Trait.TASK | Trait.USER_DATA,
            world="words",
            validate=corpus.validate_settings,
            flag="--corpus",
        ),
        BeforeValidator(corpus.parse_sentences),
    ] = Field(
        None,
        description="The words world's corpus, as sentences separated by full stops. --corpus reads a file.",
    )
    word_scores: Annotated[
        str | None,
        Metadata(Trait.TASK | Trait.USER_DATA, world="words"),
        BeforeValidator(corpus.normalize_word_scores),
    ] = Field(None, description='A fixed reward for the words world, as in "good=1 bad=-1".')
    votes: Annotated[str, Metadata(Trait.TASK | Trait.USER_DATA, world="words")] = Field(
        "", description="Pairwise preferences between replies, as the window records them."
    )
    demonstrations: Annotated[str, Metadata(Trait.USER_DATA | Trait.SCHEDULE)] = Field(
        "",
        description="A teacher's episodes as SEED/ACTIONS, as in 0/101,1/1011, or script in Pong.",
    )
    imitate_until: Annotated[int, Metadata(Trait.SCHEDULE)] = Field(
        0,
        ge=0,
        le=10**7,
        description="Updates before this one fit the policy to --demonstrations, by supervised learning.",
    )
    method: Annotated[
        str, Knob("method"), Metadata(Trait.EVALUATION | Trait.IMPORTS_CODE | Trait.CLASS_NAME)
    ] = Field(
        BUILT_IN_METHODS[0],
        description=f"{', '.join(BUILT_IN_METHODS)}, or a custom method as FILE.py:Name.",
    )
    hidden: Annotated[
        tuple[int, ...] | None,
        Metadata(
            Trait.FIXED | Trait.EVALUATION | Trait.NON_TABULAR,
            scope="network",
            is_read=lambda settings: settings.is_critic_used or not settings.policy,
            requirement="a critic, since --policy defines the policy's layers",
        ),
        BeforeValidator(parsers.parse_widths),
    ] = Field(None, description="Widths of the network's hidden layers, as in 64,64, or none.")
    network: Annotated[
        Literal["mlp", "conv"],
        Metadata(
            Trait.FIXED | Trait.EVALUATION | Trait.NON_TABULAR | Trait.ABSENT_IN_OLD_FILES,
            scope="network",
        ),
    ] = Field(
        "mlp",
        description="The built-in network: fully connected, or convolutional over an image.",
    )
    policy: Annotated[
        str | None,
        Metadata(
            Trait.FIXED
            | Trait.EVALUATION
            | Trait.NON_TABULAR
            | Trait.IMPORTS_CODE
            | Trait.CLASS_NAME
        ),
    ] = Field(None, description="A custom nn.Module, as FILE.py:Name.")
    scaling: Annotated[
        Literal["observed", "bounds"],
        Metadata(Trait.FIXED | Trait.EVALUATION | Trait.NON_TABULAR | Trait.ABSENT_IN_OLD_FILES),
    ] = Field(
        "bounds",
        description="Normalize observations by their running statistics, or by their space's bounds.",
    )
    masks: Annotated[
        bool,
        Metadata(Trait.FIXED | Trait.EVALUATION | Trait.ABSENT_IN_OLD_FILES, scope="gymnasium"),
    ] = Field(False, description="Apply the environment's action masks.")
    goal: Annotated[float | None, Metadata(Trait.FIXED | Trait.EVALUATION)] = Field(
        None,
        ge=-(10**12),
        le=10**12,
        description="The mean score that counts as solved. The default is the environment's threshold.",
    )
    draws: Annotated[
        Literal["fresh", "stream"], Metadata(Trait.FIXED | Trait.SCHEDULE, scope="one-parameter")
    ] = Field(
        "fresh",
        description="Seed a new generator for each update, or use one stream with one draw per step.",
    )
    start_p: Annotated[
        float | None, Metadata(Trait.FIXED | Trait.EVALUATION, scope="one-parameter")
    ] = Field(None, gt=0, lt=1, description="Initial action probability of a one-parameter policy.")
    max_steps: Annotated[int | None, Metadata(Trait.TASK, fixed_in="words")] = Field(
        None,
        ge=1,
        le=MAX_STEP_LIMIT,
        description="The step limit at which an episode is truncated.",
    )
    hold: Annotated[bool, Metadata(Trait.SCHEDULE)] = Field(
        False, description="Collect episodes without updating the policy."
    )


def _collect_annotations[Annotation](kind: type[Annotation]) -> dict[str, Annotation]:
    return {
        name: annotation
        for name, field in SettingFields.model_fields.items()
        for annotation in field.metadata
        if isinstance(annotation, kind)
    }


BUILT_IN_KNOBS = _collect_annotations(Knob)
_METADATA, _NO_METADATA = _collect_annotations(Metadata), Metadata()


def get_metadata(name: str) -> Metadata:
    """Return the metadata of the setting `name`, or an empty `Metadata` for a method-declared setting."""
    return _METADATA.get(name, _NO_METADATA)


@cache
def select_settings(traits: Trait) -> tuple[str, ...]:
    """Return the names of the settings that have any of `traits`, in order of declaration."""
    return tuple(name for name, metadata in _METADATA.items() if metadata.traits & traits)
