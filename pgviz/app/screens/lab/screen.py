"""The variance lab screen. Settings are copied from the run; only `adopt_value` writes back."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from pgviz.app import keys
from pgviz.app.metrics import Metrics
from pgviz.app.playback import Speed
from pgviz.app.screen import AppContext, Screen, make_screen_action
from pgviz.app.screens.lab.estimates_view import EstimatesView
from pgviz.app.screens.lab.layout import draw_estimates
from pgviz.app.screens.lab.run_group_panels import RUN_GROUP_LAYOUT
from pgviz.app.screens.lab.run_group_scene import (
    ComparisonSnapshot,
    RunGroupScene,
    compute_run_group_metrics,
    get_run_group_snapshot,
)
from pgviz.app.screens.lab.run_groups import Comparison, PacedRunGroup, find_neighbour_settings
from pgviz.app.screens.lab.sampling import Sampler
from pgviz.app.screens.lab.scene import SetLambda
from pgviz.app.seeker import RunSeeker
from pgviz.records import PolicySnapshot
from pgviz.runs.changes import apply_changes
from pgviz.runs.run import Run
from pgviz.settings import Settings
from pgviz.settings.model import get_next_seed
from pgviz.ui.bindings import Binding, Key, bind_keys, make_letter_key
from pgviz.ui.canvas import Canvas
from pgviz.ui.geometry import Box, clamp
from pgviz.ui.number_format import format_count
from pgviz.ui.text_layout import truncate_to_length
from pgviz.ui.widgets import draw_placeholder_panel
from pgviz.utils.errors import BadInputError
from pgviz.views.panels.header import Shortcuts
from pgviz.views.scene import ChartTarget, Notice, SetBaseline
from pgviz.views.setting_labels import format_setting_change

MAX_PINNED_RUN_GROUPS = 3


class LabScreen(Screen):
    title_suffix = " lab"

    def __init__(
        self,
        app: AppContext,
        run: Run | None = None,
        has_run_group: bool = False,
        initial_knob: str | None = "baseline",
        update_count: int | None = None,
    ) -> None:
        """Analyze `run` (default: `app.run`).

        `has_run_group` starts in the run group view. `initial_knob=None` leaves
        `app.knob_selection` unchanged. `update_count` selects the policy after that many updates,
        and trains a copy of a shorter run that far.
        """
        super().__init__(app)
        run = run or app.run
        self._initial_knob = initial_knob
        self._policy_snapshot = PolicySnapshot(run.settings, run.state, run.p, run.manual_probs)
        self._run_group_p = None if run.update_count else run.p
        """The manually set initial p of run groups, or None to use the initial policy."""
        self._run_group_probs = None if run.update_count else run.manual_probs
        self._changed_names: set[str] = set()
        """The settings changed in the lab, which keep their values after a seek."""
        self.seeker = RunSeeker(run, self.job_slot, app.is_lockstep)
        if update_count is not None:
            self.seeker.start_seek(update_count)
        self._is_loading = self.seeker.is_seeking
        """Whether the first policy is still being trained, so that there is nothing to display."""
        self._deferred_comparison: Mapping[str, Any] | None = None
        self.estimates = EstimatesView(self._policy_snapshot, self.world, self.job_slot)
        self.run_group: PacedRunGroup | None = (
            self._create_run_group(self.settings) if has_run_group else None
        )
        """The current run group, displayed instead of the gradient estimates if not None."""
        self.pinned_run_groups: tuple[PacedRunGroup, ...] = ()
        self.comparison: Comparison | None = None
        """The active comparison, displayed instead of `pinned_run_groups` if not None."""
        self._adopted_label = ""
        """The label of the last value copied from a comparison to the user's run."""

    @property
    def sampler(self) -> Sampler:
        return self.estimates.sampler

    @property
    def settings(self) -> Settings:
        return self._policy_snapshot.settings

    @property
    def p(self) -> float | None:
        return self._policy_snapshot.p

    @property
    def knob_names(self) -> list[str]:
        knobs = [name for name in self.adjustable_names if name not in ("update", "method")]
        if self.world.is_one_parameter and self.settings.is_effective("update"):
            knobs.append("update")  # only the lab visualizes the "update" setting
        if self.run_group:
            knobs.append("speed")
        return [*knobs, "method"]

    @property
    def bindings(self) -> tuple[Binding, ...]:
        return KEYS_BY_VALUE_COUNT[len(self.comparison.run_groups)] if self.comparison else KEYS

    @property
    def _run_groups(self) -> tuple[PacedRunGroup, ...]:
        """All displayed run groups."""
        if self.comparison:
            return self.comparison.run_groups
        return (
            tuple(dict.fromkeys((*self.pinned_run_groups, self.run_group)))
            if self.run_group
            else ()
        )

    @property
    def should_defer_input(self) -> bool:
        return self.seeker.is_seeking and not (self.app.failure or self.app.stall_message)

    @property
    def pending_episode_message(self) -> str:
        target_text = format_count(self.target_update, "update")
        return f"Loading the run after {target_text}…" if self._is_loading else ""

    def on_enter(self) -> None:
        super().on_enter()
        if knob := self._initial_knob:
            # λ plays the baseline's role in a method with a critic.
            self.app.knob_selection.select_setting(
                knob if knob in self.knob_names else "gae_lambda"
            )

    def advance_time(self, seconds: float, speed: Speed, is_paused: bool) -> None:
        if self.seeker.advance_seek():
            self._load_current_policy()
        if is_paused or self.seeker.is_seeking:
            return
        if not self.run_group:
            self.estimates.advance_time(seconds)
        # `job_slot` is shared, so the run group with the least progress submits first.
        for paced_group in sorted(self._run_groups, key=lambda group: group.run_group.update_count):
            paced_group.advance_time(seconds, speed)

    @property
    def target_update(self) -> int:
        return self.seeker.target_update_count

    @property
    def run_length(self) -> int:
        return self.seeker.position.max_update_count

    def seek_to_update(self, update: float) -> None:
        """Freeze the run's policy and critic after `update` updates, clamped to the run."""
        if self._is_loading:
            return
        if self.run_group:
            self.app.notices.show_message(
                "Run groups start from the initial policy, so they cannot rewind."
            )
        elif not self.run_length:
            self.app.notices.show_message("The run has no updates to rewind. Train it first.")
        else:
            self.seeker.start_seek(round(clamp(update, 0, self.run_length)))

    def _load_current_policy(self) -> None:
        run, settings = self.seeker.run, self.settings
        # Keep the lab's settings if its changes conflict with the run's settings at this update.
        with suppress(BadInputError):
            changed_values = {
                name: value for name, value in settings if name in self._changed_names
            }
            settings = apply_changes(run.settings, changed_values)
        self._policy_snapshot = PolicySnapshot(settings, run.state, run.p, run.manual_probs)
        self.estimates.load_policy(self._policy_snapshot)
        self._is_loading = False
        if values := self._deferred_comparison:
            self._deferred_comparison = None
            self.compare_settings(values)

    def apply_settings(self, values: Mapping[str, Any]) -> None:
        self._reset_estimates(values)
        if self.run_group:
            self.run_group = self._create_run_group(self.settings)
        comparison, self.comparison = self.comparison, None
        if comparison and values.keys() <= {"seed"}:  # a restart repeats the comparison
            self._start_comparison(comparison.knob)

    def _reset_estimates(self, values: Mapping[str, Any]) -> None:
        self._policy_snapshot = replace(
            self._policy_snapshot,
            settings=apply_changes(self.settings, values),
            p=values.get("p", self.p),
            probs=values.get("probs", self._policy_snapshot.probs),
        )
        self._changed_names |= values.keys()
        self._run_group_p = values.get("p", self._run_group_p)
        self._run_group_probs = values.get("probs", self._run_group_probs)
        self.estimates.change_settings(self._policy_snapshot, values.keys())

    def on_code_reload(self) -> None:
        self.estimates.load_policy(self._policy_snapshot)
        self.estimates.clear_best_lambdas()
        self.apply_settings({})

    def pin_results(self) -> None:
        """Pin the current `sampler` or `run_group`, for comparison with later results."""
        self.comparison = None
        if not self.run_group:
            self.estimates.pinned_sampler = self.sampler
        elif self.run_group not in self.pinned_run_groups:
            run_groups = (*self.pinned_run_groups, self.run_group)
            self.pinned_run_groups = run_groups[-MAX_PINNED_RUN_GROUPS:]

    def clear_pins(self) -> None:
        self.estimates.pinned_sampler, self.pinned_run_groups = None, ()

    def toggle_run_group(self) -> None:
        self.job_slot.cancel()
        self.run_group = None if self.run_group else self._create_run_group(self.settings)
        self.comparison = None

    def toggle_comparison(self) -> None:
        """Start or end a comparison of the selected hyperparameter's neighbouring values.

        If `adopt_value` changed the neighbouring values, start a new comparison instead of ending.
        """
        knob, active_comparison = self.app.selected_knob, self.comparison
        neighbour_settings = [] if knob == "speed" else find_neighbour_settings(self.settings, knob)
        compared_groups = active_comparison.run_groups if active_comparison else ()
        compared_settings = [paced_group.settings for paced_group in compared_groups]
        if active_comparison and neighbour_settings in ([], compared_settings):
            self.comparison = None
        elif len(neighbour_settings) < 2:
            self.app.notices.show_message(
                f"{knob!r} has no other values to compare. Select another setting."
            )
        else:
            self._start_comparison(knob)

    def _start_comparison(self, knob: str) -> None:
        self.run_group = self.run_group or self._create_run_group(self.settings)
        self.comparison = Comparison.from_neighbours(self.run_group, knob, self._create_run_group)

    def adopt_value(self, index: int) -> None:
        """Apply the compared value at `index` to both the lab and the user's run."""
        if not (comparison := self.comparison) or index >= len(comparison.run_groups):
            return  # a click can arrive after the comparison has ended
        knob, value, run = comparison.knob, comparison.values[index], self.app.run
        label, selected_group = format_setting_change(knob, value), comparison.run_groups[index]
        self._reset_estimates(
            {
                name: new_value
                for name, new_value in selected_group.settings
                if new_value != getattr(self.settings, name)
            }
        )
        self.run_group = selected_group
        try:
            if requirement := run.settings.describe_requirement(knob):
                raise BadInputError(f"{knob!r} requires {requirement}.")
            if value != getattr(run.settings, knob):
                self.app.session.apply_settings(keys.get_setting_changes(run.settings, knob, value))
                self._adopted_label = label
            self.app.notices.show_message(f"The lab and your run now have {label}.")
        except BadInputError as error:
            self.app.notices.show_message(
                f"Applied {label} to the lab, but not to your run: {error}"
            )

    def advance_seed(self) -> None:
        self.try_apply_settings({"seed": get_next_seed(self.settings.seed)})

    def set_optimal_baseline(self) -> None:
        exact = self.sampler.estimator.exact
        if exact and self.settings.is_effective("baseline"):
            self._set_baseline_value(exact.moments.optimal_baseline)
        else:
            self.app.notices.show_message(
                "The optimal baseline requires a one-parameter world and a method that uses --baseline."
            )

    def on_chart_drag(self, target: ChartTarget, value: float) -> None:
        if isinstance(target, SetBaseline):
            self._set_baseline_value(float(f"{value:.3g}"))
        elif isinstance(target, SetLambda):
            if (gae_lambda := round(value, 2)) != self.settings.gae_lambda:
                self.try_apply_settings({"gae_lambda": gae_lambda})
        else:
            super().on_chart_drag(target, value)

    def compare_settings(self, values: Mapping[str, Any]) -> None:
        if self._is_loading:
            self._deferred_comparison = values
            return
        self.pin_results()
        self.try_apply_settings(values)  # `values` may be invalid if the user changed settings

    def is_finished(self, update_count: int) -> bool:
        if self.seeker.is_seeking:
            return False
        if self.run_group:
            return all(paced_group.is_finished for paced_group in self._run_groups)
        return self.estimates.is_finished

    def compute_metrics(self, is_first: bool) -> Metrics:
        if self.run_group:
            is_pinned = is_first and self.pinned_run_groups
            paced_group = self.pinned_run_groups[0] if is_pinned else self.run_group
            return compute_run_group_metrics(paced_group.run_group)
        return self.estimates.compute_metrics(is_first)

    def get_shortcuts(self) -> Shortcuts:
        if self.run_group:
            return (
                (PIN, "pin"),
                (COMPARE, "compare"),
                (TOGGLE_RUN_GROUP, "estimates"),
                (keys.CLOSE, "leave"),
            )
        return (PIN, "pin"), (TOGGLE_RUN_GROUP, "many runs"), (keys.CLOSE, "leave")

    def get_status(self) -> Notice:
        if self.seeker.is_seeking:
            return Notice(f"going to {format_count(self.target_update, 'update')}…")
        if self.seeker.run.divergence_update is not None:
            return Notice("recomputed: not the original", "error")
        if self.app.speed_control.is_paused:
            activity = "paused"
        elif self.run_group:
            activity = f"update {self.run_group.run_group.update_count:,}"
        else:
            activity = "policy frozen" if self.p is None else f"policy frozen at p = {self.p:.3f}"
        run_status = (
            f"has {truncate_to_length(self._adopted_label, 20)}"
            if self._adopted_label
            else "is untouched"
        )
        return Notice(f"{activity}  ·  your run {run_status}", "muted")

    @property
    def layout_key(self) -> object:
        return bool(self.run_group), self._is_loading, bool(self.sampler.sweep), self._has_strip

    @property
    def _has_strip(self) -> bool:
        """Whether training progress is displayed. A card omits it for an initial policy with no critic."""
        has_progress = self.run_length or self.settings.is_critic_used
        return bool(has_progress or not self.app.focused_panels)

    @property
    def has_dials(self) -> bool:
        """Whether settings are drawn as dials. True only during a tour; otherwise all settings are
        visible.
        """
        return bool(self.app.tour) and super().has_dials

    @property
    def is_policy_frozen(self) -> bool:
        return not self.run_group

    def draw(self, canvas: Canvas, body: Box) -> None:
        if self._is_loading:
            draw_placeholder_panel(canvas, body, "", self.loading_message)
            return
        if self.run_group:
            run_group = get_run_group_snapshot(self.run_group.run_group)
            pinned_groups = tuple(
                get_run_group_snapshot(paced_group.run_group)
                for paced_group in self.pinned_run_groups
            )
            group_scene = RunGroupScene(
                run_group,
                pinned_groups,
                self.run_group.last_update,
                self._make_comparison_snapshot(),
            )
            RUN_GROUP_LAYOUT.draw(canvas, body, group_scene, self.app.focused_panels)
            return
        scene = self.estimates.make_scene(
            self.seeker.position, self.app.appearance.is_motion_reduced
        )
        draw_estimates(canvas, body, scene, self.app.focused_panels, self._has_strip)

    def _make_comparison_snapshot(self) -> ComparisonSnapshot | None:
        if not (comparison := self.comparison):
            return None
        run_groups = tuple(
            get_run_group_snapshot(paced_group.run_group) for paced_group in comparison.run_groups
        )
        return ComparisonSnapshot(
            run_groups, comparison.labels, ADOPT[: len(run_groups)], comparison.result
        )

    def _set_baseline_value(self, b: float) -> None:
        self.try_apply_settings({"baseline": "constant", "baseline_value": b})

    def _create_run_group(self, settings: Settings) -> PacedRunGroup:
        imitate_until = self.app.run.restart_settings.imitate_until
        settings = settings.replace_values({"imitate_until": imitate_until})
        return PacedRunGroup(settings, self._run_group_p, self.job_slot, self._run_group_probs)


def _switch_world(app: AppContext, direction: int) -> None:
    app.return_to_run()
    app.sessions.cycle_world(direction)
    app.open_screen("lab")


PIN = bind_keys(
    make_letter_key("p"),
    "Pin this, to compare",
    make_screen_action(LabScreen, LabScreen.pin_results),
)
TOGGLE_RUN_GROUP = bind_keys(
    make_letter_key("s"),
    "Many runs, or the estimates",
    make_screen_action(LabScreen, LabScreen.toggle_run_group),
)
COMPARE = bind_keys(
    make_letter_key("c"),
    "Compare this knob's values",
    make_screen_action(LabScreen, LabScreen.toggle_comparison),
)
ADOPT = tuple(
    bind_keys(
        Key(digit, symbol=digit),
        f"Use value {digit}",
        make_screen_action(LabScreen, LabScreen.adopt_value, index=index),
    )
    for index, digit in enumerate("123")
)
KEYS = (
    *keys.KNOB_KEYS,
    bind_keys(
        make_letter_key("o"),
        "Use the best constant baseline",
        make_screen_action(LabScreen, LabScreen.set_optimal_baseline),
    ),
    PIN,
    bind_keys(
        make_letter_key("p", shift=True),
        "Remove the pins",
        make_screen_action(LabScreen, LabScreen.clear_pins),
    ),
    TOGGLE_RUN_GROUP,
    COMPARE,
    keys.RESTART_SCREEN,
    bind_keys(
        make_letter_key("r", shift=True),
        "Start again with a new seed",
        make_screen_action(LabScreen, LabScreen.advance_seed),
    ),
    *keys.bind_world_keys(_switch_world),
    *keys.SPEED_KEYS,
    *keys.SEEK_KEYS,
    keys.bind_leave_key("v", "Leave the lab"),
    keys.SAVE,
    *keys.WINDOW_KEYS,
)
KEYS_BY_VALUE_COUNT = {count: (*ADOPT[:count], *KEYS) for count in (2, 3)}
