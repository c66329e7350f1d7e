"""Which models to run."""

import difflib
import os
import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from ptiming.data.errors import UsageError
from ptiming.data.units import listed
from ptiming.suite.flags import Options
from ptiming.suite.jobs import Listing, Model
from ptiming.suite.lists import BatchSizes, model_from, read_models


class Selection:
    """It reads the user's files at once, and is told later what the suite has."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self._named = [(model_from(one, Path()), "--only") for one in options.only or ()]
        if options.model_list:
            self._named = read_models(Path(options.model_list).expanduser())
        file = options.batch_size_file
        self._sizes = BatchSizes(Path(file).expanduser()) if file else None

    @property
    def needs_the_suite(self) -> bool:
        return not (self._named and all(model.file for model, _ in self._named))

    def choose(self, listing: Listing, note: Callable[[str], None]) -> list[Model]:
        options, models = self._options, self._candidates(listing)
        skipped = frozenset[str]() if options.no_skip or self._named else listing.skipped
        wanted = {model for model in models if self._passes_filters(model.name)}
        self._check_filters(models, wanted, skipped)
        # As PyTorch's harness splits them: before any is left out, with the rest in the last part.
        size, part = len(models) // options.total_partitions, options.partition_id
        models = models[
            part * size : None if part == options.total_partitions - 1 else (part + 1) * size
        ]
        chosen = [model for model in models if model in wanted and model.name not in skipped]
        if not chosen:
            note(f"partition {part} holds none of the models")
        if unsized := [one.name for one in chosen if self._sizes and not self._sizes.of(one.name)]:
            note(f"{options.batch_size_file} has no batch size for {listed(unsized[:10])}")
        return [replace(model, batch_size=self._batch_size(model)) for model in chosen]

    def _candidates(self, listing: Listing) -> list[Model]:
        only = os.environ.get("TORCHBENCH_ONLY_MODELS", "").split(",")
        if not self._named and (names := {name.strip() for name in only} - {""}):
            # One list may serve several suites.
            if not (found := [Model(name) for name in listing.usual if name in names]):
                raise UsageError(f"TORCHBENCH_ONLY_MODELS names no model of {self._options.suite}")
            return found
        if not self._named:
            return list(map(Model, listing.usual))
        known = {name.lower(): name for name in (*listing.others, *listing.usual)}
        models: dict[str, Model] = {}
        for written, place in self._named:
            model = written if written.file else self._resolved(written, place, known)
            if models.setdefault(model.name.lower(), model) != model:
                raise UsageError(f"{place}: {model.name} is named twice, in different ways")
        return list(models.values())

    def _resolved(self, model: Model, place: str, known: dict[str, str]) -> Model:
        if (name := known.get(model.name.lower())) is not None:
            return replace(model, name=name)
        near = [known[one] for one in difflib.get_close_matches(model.name.lower()[:200], known)]
        hint = f"did you mean {' or '.join(near)}?" if near else "is --suite the right one?"
        raise UsageError(f"{place}: {self._options.suite} has no model {model.name!r}; {hint}")

    def _passes_filters(self, name: str) -> bool:
        options = self._options
        is_excluded = _matches(options.exclude or (), name) or name in (options.exclude_exact or ())
        return (not options.filter or _matches(options.filter, name)) and not is_excluded

    def _check_filters(
        self, models: list[Model], wanted: set[Model], skipped: frozenset[str]
    ) -> None:
        for pattern in self._options.filter or ():
            if not any(_matches([pattern], model.name) for model in models):
                names = ", ".join(model.name for model in models[:40])
                raise UsageError(f"--filter {pattern} matches none of: {names}")
        if not wanted:
            raise UsageError("no model is left to run")
        if all(model.name in skipped for model in wanted):
            raise UsageError("with these flags the suite skips all that match; pass --no-skip")

    def _batch_size(self, model: Model) -> int | None:
        from_file = self._sizes and self._sizes.of(model.name)
        return from_file or self._options.batch_size or model.batch_size


def _matches(patterns: list[str] | tuple[()], name: str) -> bool:
    return any(re.search(pattern, name, re.IGNORECASE) for pattern in patterns)
