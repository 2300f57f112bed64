"""Loading a job's target, or each of its variants, from a file or a function."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

from evaldocket.context import Context
from evaldocket.rubrics.rubric import Rubric
from evaldocket.runner.targets import Target, load_target
from evaldocket.runner.targets.config import variants_in
from evaldocket.runner.targets.loader import models_in, target_in
from evaldocket.runner.targets.target import InProcess

TargetSource: TypeAlias = Path | InProcess


def target_at(context: Context, source: TargetSource, rubric: Rubric) -> Target:
    if isinstance(source, InProcess):
        return _in_process(source, rubric)
    target = load_target(source, output_schema=rubric.output_schema, python=context.python)
    context.warn(*(f"Warning: {warning}" for warning in target.warnings))
    return target


def _in_process(source: InProcess, rubric: Rubric) -> Target:
    return replace(source, models=tuple(models_in(rubric.output_schema))).target()


@contextmanager
def variants_at(
    context: Context, source: TargetSource, rubric: Rubric
) -> Iterator[list[tuple[dict[str, str], Target]]]:
    """Each variant's levels and target. All are loaded first, so that a mistake in the last costs no call."""
    with ExitStack() as stack:
        if isinstance(source, InProcess):
            yield [({}, stack.enter_context(_in_process(source, rubric)))]
            return
        loaded = [
            (each.levels, stack.enter_context(target_in(each.file, rubric.output_schema, context.python)))
            for each in variants_in(source)
        ]
        context.warn(*dict.fromkeys(f"Warning: {warning}" for _, target in loaded for warning in target.warnings))
        yield loaded
