"""Segment a script's environment steps and gradients into updates.

An update is all the optimizer steps between two rollouts. A traced update is several times
slower, so the `Tape` runs only while the listener requests a trace.
"""

import builtins
import os
import sys
import threading
import warnings
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor
from torch.distributions import MultivariateNormal, Normal
from torch.optim.optimizer import (
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)

from pgviz.auditing.tracer.compiler import force_eager_mode
from pgviz.auditing.tracer.env_monitor import EnvMonitor, Step
from pgviz.auditing.tracer.gradient_tracker import GradientTracker
from pgviz.auditing.tracer.intervention import Intervention
from pgviz.auditing.tracer.patching import patch_function, show_warning
from pgviz.auditing.tracer.tape import Tape
from pgviz.auditing.tracer.update_recorder import UpdateRecorder
from pgviz.auditing.traces import EnvDescription, Termination, UpdateStats, UpdateTrace
from pgviz.plugins.user_errors import format_location, locate_error
from pgviz.utils.errors import BadInputError

MAX_RECORDED_CALLS = 5_000
"""The initial limit on `step` calls in one trace. At the limit, recording pauses until an update."""
MAX_CALLS_WITHOUT_UPDATE = 30_000
MAX_DISCARDED_GRADIENTS = 3
PYPI_NAMES = {
    "cv2": "opencv-python",
    "sklearn": "scikit-learn",
    "skimage": "scikit-image",
    "yaml": "pyyaml",
}


class TraceListener(Protocol):
    def should_trace_next_update(self) -> bool:
        """Return whether the next update should be traced."""

    def on_update(self, stats: UpdateStats, trace: UpdateTrace | None) -> None:
        """Handle a completed update. The script blocks until this method returns."""

    def on_trace_abandoned(self, termination: Termination) -> None: ...


class ScriptTracer:
    """A context manager that traces the current thread's environment steps and gradients."""

    def __init__(self, listener: TraceListener, intervention: Intervention | None = None) -> None:
        self._listener, self._intervention, self._cleanup = listener, intervention, ExitStack()
        self.env_monitor = EnvMonitor(self, intervention)
        self._tape = Tape(
            self._get_action_count, lambda: self.env_monitor.is_in_env_call, intervention
        )
        self._gradient_tracker = GradientTracker(self._tape)
        self._recorder = UpdateRecorder(self._tape, self._gradient_tracker)
        self.traced_call_count = 0
        """The number of `step` calls in the traced thread."""
        self.update_count = self.backward_count = 0
        self.is_recording, self._is_tape_running, self._is_abandoned = True, False, False
        self._has_optimizer = self._is_stepping = self._is_updated = False
        self._checked_backward_count = self._update_start_call = self._update_start_step = 0
        self._policy_step_count = 0
        self._max_recorded_calls = MAX_CALLS_WITHOUT_UPDATE if intervention else MAX_RECORDED_CALLS
        self._input_error: EOFError | None = None

    def __enter__(self) -> ScriptTracer:
        cleanup, self._thread_identity = self._cleanup, (os.getpid(), threading.get_ident())
        self.env_monitor.install_hooks(cleanup)
        for name in ("backward", "grad"):
            patch_function(cleanup, torch.autograd, name, self._wrap_backward)
        _patch_samplers(cleanup, self._tape, self._get_env_if_recording)
        force_eager_mode(cleanup)
        patch_function(cleanup, warnings, "showwarning", show_warning)
        patch_function(cleanup, builtins, "input", self._wrap_input)
        cleanup.callback(register_optimizer_step_pre_hook(self._on_optimizer_step_start).remove)
        cleanup.callback(register_optimizer_step_post_hook(self._on_optimizer_step_end).remove)
        self._set_tape_running(True)
        return self

    def __exit__(self, *_: object) -> None:
        self._set_tape_running(False)
        self._cleanup.close()

    @property
    def critic_indices(self) -> list[int]:
        return self._recorder.critic_indices

    @property
    def is_manual_ascent(self) -> bool | None:
        """Whether updates made without an optimizer follow the gradient, or None with an optimizer."""
        return None if self._has_optimizer else self._gradient_tracker.is_manual_ascent

    def finish_tracing(self, error: BaseException | None) -> Termination:
        """Flush the last update and return the `Termination`. `error` is the script's exception, if any."""
        if error and (message := _describe_error(error, error is self._input_error)):
            return Termination("failed", message)
        if self.env_monitor.env_description and self.env_monitor.env_description.is_traceable:
            self._finish_pending_update()
        has_updated = self.update_count and not self._tape.failure
        return (
            Termination("finished")
            if has_updated
            else self._recorder.diagnose_missing_update("finished", self.env_monitor)
        )

    # Hooks.

    def on_step_start(self) -> None:
        if not self.is_traced_thread:
            return None
        self.traced_call_count += 1
        env_description = self.env_monitor.env_description
        if self._tape.failure or (env_description and not env_description.is_traceable):
            self.is_recording = False
            self._set_tape_running(False)
            return self._abandon_trace()
        self._finish_pending_update()
        call_count = self.env_monitor.call_count - self._update_start_call
        if call_count >= self._max_recorded_calls and self.is_recording:
            self.is_recording = False
            self._recorder.discard_steps()
            self._set_tape_running(False)
        should_abandon = (
            call_count
            >= (MAX_CALLS_WITHOUT_UPDATE if self._tape.parameters else MAX_RECORDED_CALLS)
            or self._gradient_tracker.discarded_gradient_count >= MAX_DISCARDED_GRADIENTS
        )
        return self._abandon_trace() if should_abandon else None

    def _abandon_trace(self) -> None:
        if not self._is_abandoned and (self._tape.failure or not self.update_count):
            self._is_abandoned = True
            self._listener.on_trace_abandoned(
                self._recorder.diagnose_missing_update("abandoned", self.env_monitor)
            )

    def on_step_end(self, steps: list[Step]) -> None:
        with self._tape.capture_errors():
            for step in steps if self.is_traced_thread else ():
                self._recorder.add_step(step)

    def _wrap_input(self, original: Callable[..., str], *args: Any, **kwargs: Any) -> str:
        """Call `input` and record any `EOFError`, to distinguish missing stdin from a failed file read."""
        try:
            return original(*args, **kwargs)
        except EOFError as error:
            self._input_error = error
            raise

    def _wrap_backward(self, original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        if not (self.is_traced_thread and self._tape.is_active):
            return original(*args, **kwargs)
        with self._tape.suspend_recording():
            self._detect_manual_step()
            self.backward_count += 1
            if not self.is_recording:
                self._start_tape_if_requested(is_due=not self._has_optimizer)
                return original(*args, **kwargs)
            loss, gradients = (*args, *kwargs.values())[0], self._tape.heads.gradients
            previous_gradient_count = len(gradients)
            result = self._gradient_tracker.record_backward(
                lambda: original(*args, **kwargs),
                loss,
                is_accumulated=original.__name__ == "backward",
            )
            if len(gradients) > previous_gradient_count and not self._is_updated:
                self._recorder.identify_policy_parameters(gradients[-1].head)
            return result

    def _on_optimizer_step_start(self, optimizer: torch.optim.Optimizer, *_: Any) -> None:
        if not self.is_traced_thread:
            return
        self._tape.set_suspended(True)
        self._is_stepping = False
        for group in optimizer.param_groups:
            parameters = group["params"]
            has_policy_parameters = any(
                id(parameter) in self._recorder.policy_parameters for parameter in parameters
            )
            has_no_gradients = len(optimizer.param_groups) == 1 and all(
                p.grad is None for p in parameters
            )
            # Any other optimizer is a critic's, which may step on a different schedule.
            if has_policy_parameters or has_no_gradients or not self._recorder.policy_parameters:
                self._is_stepping = self._has_optimizer = True
            if self.is_recording:
                is_ascent = group.get("maximize", False) != (group["lr"] < 0)
                self._gradient_tracker.record_optimizer_step(
                    parameters, self._recorder.policy_parameters, is_ascent
                )
                if has_policy_parameters and not self._is_updated:
                    self._gradient_tracker.optimizer = type(optimizer).__name__
                    self._gradient_tracker.lr = float(group["lr"])
                    self._tape.record_event("step")
                elif has_no_gradients and not has_policy_parameters:
                    self._tape.record_event("other-parameters")

    def _on_optimizer_step_end(self, *_: Any) -> None:
        if self.is_traced_thread:
            self._tape.heads.optimizer_step_count += 1
            self._tape.set_suspended(False)
            self._is_updated |= (
                self._is_stepping and self.env_monitor.step_count > self._update_start_step
            )
            self._start_tape_if_requested(self._is_updated)
            self._policy_step_count += self._is_stepping
            if self._intervention and (self.update_count + 1, self._policy_step_count) == (
                self._intervention.update_count,
                self._intervention.last_optimizer_step_count,
            ):
                self._finish_pending_update()

    # Update boundaries.

    def _detect_manual_step(self) -> None:
        if self._has_optimizer or self._checked_backward_count == self.backward_count:
            return
        self._checked_backward_count = self.backward_count
        changes = self._recorder.pop_parameter_changes()
        if self._intervention and self._intervention.is_manual_ascent is not None:
            parameters = self._recorder.policy_parameters
            changes = {key: torch.zeros_like(parameter) for key, parameter in parameters.items()}
        if changes:
            if self.is_recording:
                self._gradient_tracker.record_manual_step(changes)
            self._tape.heads.optimizer_step_count += 1
            self._is_updated = True

    def _finish_pending_update(self) -> None:
        if not (self._is_updated or self._checked_backward_count != self.backward_count):
            return
        with self._tape.suspend_recording():
            self._detect_manual_step()
            self._checked_backward_count = self.backward_count
            if not self._is_updated:
                return
            trace, env_description = None, self.env_monitor.env_description
            if self.is_recording and env_description:
                with self._tape.capture_errors():
                    trace = self._recorder.build_trace(self.update_count, env_description)
        env_monitor = self.env_monitor
        stats = UpdateStats(
            env_monitor.pop_scores(), env_monitor.step_count - self._update_start_step
        )
        call_count = env_monitor.call_count - self._update_start_call
        self._max_recorded_calls = max(
            self._max_recorded_calls, min(2 * call_count, MAX_CALLS_WITHOUT_UPDATE)
        )
        self._update_start_call = env_monitor.call_count
        self._update_start_step = env_monitor.step_count
        self._is_updated, self._policy_step_count = False, 0
        self.update_count += 1
        self._listener.on_update(stats, trace)
        self._begin_update()

    def _begin_update(self) -> None:
        is_trace_requested = self._listener.should_trace_next_update()
        self.is_recording = is_trace_requested and self._is_tape_running
        self._set_tape_running(self.is_recording)
        self._recorder.begin_update(self.is_recording)

    # Tape control.

    @property
    def is_traced_thread(self) -> bool:
        """Whether the caller is the traced thread. The script's forked workers also inherit the patches."""
        return self._thread_identity == (os.getpid(), threading.get_ident())

    def _get_env_if_recording(self) -> EnvDescription | None:
        is_recording = self._is_tape_running and self._tape.is_active and self.is_traced_thread
        return self.env_monitor.env_description if is_recording else None

    def _get_action_count(self) -> int | None:
        env_description = self.env_monitor.env_description
        return env_description.action_count if env_description else None

    def _start_tape_if_requested(self, is_due: bool) -> None:
        """Start the tape if `is_due` and the listener requests a trace.

        The script selects the next action before `step` ends this update, so the tape must start
        early.
        """
        if is_due and not self._is_tape_running and self._listener.should_trace_next_update():
            self._set_tape_running(True)

    def _set_tape_running(self, should_run: bool) -> None:
        if should_run and not self._is_tape_running:
            self._tape.__enter__()
        elif self._is_tape_running and not should_run:
            self._tape.__exit__(None, None, None)
            self._tape.heads.recent.clear()
            self._tape.predictions.clear()
        self._is_tape_running = should_run


def _patch_samplers(
    cleanup: ExitStack, tape: Tape, get_env_if_recording: Callable[[], EnvDescription | None]
) -> None:
    """Report sampling and `log_prob` calls of torch distributions and NumPy to `tape`.

    `get_env_if_recording` returns the script's environment while the tape is running, otherwise None.
    """
    heads = tape.heads

    def wrap_log_prob(original: Callable[..., Tensor], distribution: Any, value: Tensor) -> Tensor:
        result = original(distribution, value)
        if (env_description := get_env_if_recording()) and env_description.bounds:
            with tape.suspend_recording(), tape.capture_errors():
                heads.record_log_prob(distribution, value, result, len(env_description.bounds))
        return result

    def wrap_sample(
        original: Callable[..., Tensor], distribution: Any, *args: Any, **kwargs: Any
    ) -> Tensor:
        result = original(distribution, *args, **kwargs)
        if (env_description := get_env_if_recording()) and env_description.bounds:
            with tape.suspend_recording(), tape.capture_errors():
                heads.record_continuous_sample(distribution, result, len(env_description.bounds))
        return result

    def wrap_choice(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        result = original(*args, **kwargs)
        probabilities: Any = kwargs.get("p", args[3] if len(args) > 3 else None)
        if (
            (env_description := get_env_if_recording())
            and heads.recent
            and np.size(probabilities) == env_description.action_count
        ):
            with tape.suspend_recording(), tape.capture_errors():
                heads.record_discrete_sample(
                    heads.recent[-1], np.array(result, float), np.asarray(probabilities, float)
                )
        return result

    def wrap_permutation(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        result = original(*args, **kwargs)
        if get_env_if_recording() and result.ndim == 1 and result.dtype.kind == "i":
            tape.indices.append(result.copy())
        return result

    for distribution_class in (Normal, MultivariateNormal):
        patch_function(cleanup, distribution_class, "log_prob", wrap_log_prob)
        patch_function(cleanup, distribution_class, "rsample", wrap_sample)
    patch_function(cleanup, Normal, "sample", wrap_sample)
    patch_function(cleanup, np.random, "choice", wrap_choice)
    patch_function(cleanup, np.random, "permutation", wrap_permutation)


def _describe_error(error: BaseException, is_from_input: bool) -> str:
    """Return a message for the script's `error`, or "" for a successful exit or an interrupt."""
    location_suffix = format_location(locate_error(error))
    if isinstance(error, SystemExit):
        return f"The script exited with {error.code!r}{location_suffix}." if error.code else ""
    if is_from_input:
        return (
            f"The script called input(){location_suffix}, but has no stdin. "
            "Pass script arguments after `--`."
        )
    if isinstance(error, KeyboardInterrupt):
        return ""
    if isinstance(error, ModuleNotFoundError) and error.name:
        package = error.name.partition(".")[0]
        if package not in sys.modules:
            command = f"{sys.executable} -m pip install {PYPI_NAMES.get(package, package)}"
            return (
                f"The script needs `{package}`{location_suffix}, which is neither installed nor "
                f"beside the script. If it is a package, install it with `{command}`."
            )
    if isinstance(error, BadInputError):
        return str(error)
    message = error.msg if isinstance(error, SyntaxError) else error  # `msg` omits the location
    detail = " ".join(str(message).split())[:300].rstrip(".")
    return (
        f"The script raised {type(error).__name__}{location_suffix}{': ' * bool(detail)}{detail}."
    )
