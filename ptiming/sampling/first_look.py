"""What a side's first call shows of its arguments and its output."""

from dataclasses import replace

from ptiming.data.inspection import GRADIENTS, Denormals, Modes
from ptiming.data.trace import Side
from ptiming.probes.values import Fingerprint, fingerprints, float_dtypes, parts_of, worst_denormals
from ptiming.timers.workload import Arguments, Workload
from ptiming.torch_adapter.settings import is_optimizer, output_grad_mode
from ptiming.torch_adapter.tensors import is_tensor

_MOST_PATHS = 100


class FirstLook:
    """It keeps no array of the user's, and calls nothing."""

    def __init__(self, workload: Workload) -> None:
        self._workload = workload
        self._before: dict[str, Fingerprint] = {}
        self._changed: dict[str, Fingerprint] = {}
        self._denormals: Denormals | None = None
        self._modes = Modes({}, {}, {})

    def before_call(self, arguments: Arguments) -> None:
        parts = self._parts(arguments)
        self._before, self._denormals = fingerprints(parts), worst_denormals(parts)

    def after_call(self, arguments: Arguments, output: object) -> None:
        after = fingerprints(self._parts(arguments))
        self._changed = {
            path: now
            for path, now in after.items()
            if self._before.get(path, now).content != now.content
        }
        if self._denormals and self._denormals.where in self._changed:
            self._denormals = None  # An output buffer, which nobody had filled.
        if self._changed and self._workload.prepares_each_call:
            self._workload.hooks.after_prepare.append(self._forgive_what_is_fresh)

        outputs = parts_of(output, "output")
        tensors = [part for part in outputs.values() if is_tensor(part)]
        dtypes = float_dtypes(outputs.values())
        self._denormals = self._denormals or worst_denormals(outputs)
        self._modes = Modes(
            settings={GRADIENTS: output_grad_mode(tensors)} if tensors else {},
            dtypes={"the output": dtypes} if dtypes else {},
            training={},
        )

    def add_to(self, side: Side) -> Side:
        """At the end of the run, to what the later looks have found."""
        mutated: list[str] = []
        for path in self._changed:
            inside = tuple(outer + step for outer in mutated for step in "[.")
            if len(mutated) < _MOST_PATHS and not path.startswith(inside):
                mutated.append(path)
        first, later = self._modes, side.modes
        modes = Modes(first.settings | later.settings, first.dtypes | later.dtypes, later.training)
        return replace(
            side, mutated=tuple(mutated), modes=modes, denormals=side.denormals or self._denormals
        )

    def _forgive_what_is_fresh(self, arguments: Arguments) -> None:
        self._workload.hooks.after_prepare.remove(self._forgive_what_is_fresh)
        given = fingerprints(self._parts(arguments))
        self._changed = {path: now for path, now in self._changed.items() if given.get(path) == now}

    def _parts(self, arguments: Arguments) -> dict[str, object]:
        # An optimizer is there to be changed.
        named = (
            item for item in self._workload.named(arguments).items() if not is_optimizer(item[1])
        )
        return {path: part for name, value in named for path, part in parts_of(value, name).items()}
