"""What a careful reader should know before trusting a comparison."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from stream_learn.base.arrays import Floats
from stream_learn.base.digits import four_digits
from stream_learn.base.durations import rows_or_seconds
from stream_learn.base.grammar import counted
from stream_learn.commands.compare.holdout import FROZEN, Holdout
from stream_learn.commands.compare.replay import Replay
from stream_learn.engine.engine import Engine
from stream_learn.engine.ensemble import Ensemble
from stream_learn.engine.measure import Measure
from stream_learn.engine.scoring.board import Scoreboard
from stream_learn.engine.scoring.gaps import differs
from stream_learn.engine.scoring.standings import LAST
from stream_learn.engine.scoring.verdicts import ORDER
from stream_learn.features.expression import Lag
from stream_learn.offline.inputs import MAX_INPUTS, MAX_LEVELS
from stream_learn.pipeline.summary import levels_of
from stream_learn.schema.names import listed

INEXACT = (
    "The replay did not reach the snapshot's digest. A live run takes partitions in another order "
    "when some are idle, compaction removes rows, an earlier release learnt by other rules, and "
    "another kind of processor may round otherwise."
)
_WORTH_A_CHANGE = 1.05  # of the loss


def conditions(engine: Engine, measure: Measure, classes: Sequence[str], threshold: float) -> Iterator[str]:
    """The run's settings that the scores depend on."""
    options, late = engine.schema.options, engine.recipe.late
    if measure.reason:
        yield f"The verdict goes by the {measure.words}{measure.reason}."
    if measure.weighted:
        weight = (
            f"--weight {options.weight}"
            if options.weight
            else f"the inverse of --variance {options.variance}"
        )
        yield f"There each row counts by {weight}, and in the other scores once."
    if classes and threshold != 0.5:
        flag = f"--alert-rate {engine.recipe.alert_rate:g}" if engine.recipe.alert_rate else "--threshold"
        positive = classes[engine.schema.positive_of(classes)]
        yield f"Every model answers {positive!r} from a probability of {threshold:.4g} ({flag})."
    if engine.schema.incumbent:
        yield (
            f"Only {engine.names[-1]} reads the incumbent's {engine.schema.incumbent!r}, so set the batch "
            f"jobs beside {engine.names[-2]}."
        )
    if late.delay:
        rows = " rows" * isinstance(rows_or_seconds(late.delay), int)
        yield f"The learners get each label {late.delay}{rows} after its row (--delay)."
    elif engine.late:
        when = f"at the time in {late.label_time!r} (--label-time)" if late.label_time else "when it came"
        yield f"The learners get each label {when}, and not with its row."


def on_replay(replays: Sequence[Replay], head_start: int) -> Iterator[str]:
    if head_start:
        yield (
            f"The online learners have a head start: they had learnt {counted(head_start, 'row')} "
            "that the batch jobs did not see."
        )
    if undecided := sum(it.engine.progress - it.engine.decided for it in replays):
        yield f"This leaves out {counted(undecided, 'row')} at the end, whose --label-wait has not passed."
    if any(it.window.shortened for it in replays):
        yield "Kafka's retention has removed part of the log, so the comparison uses what is left."
    if not all(it.window.complete for it in replays):
        yield "No kept snapshot falls within what is left, so the online learners were started again there."
    elif not all(it.exact for it in replays):
        yield INEXACT
    if len(replays) > 1:
        yield (
            "Each partition's rows are predicted by its own learner. The frozen models and weights are "
            "the partitions' mean; the curves pool them, and the weights' paths are the largest one's."
        )


def on_inputs(replay: Replay, ols: Mapping[str, Any]) -> Iterator[str]:
    if texts := replay.frozen.schema.bags():
        yield f"Unlike the learners, the batch jobs leave out the words of {listed(texts)}."
    levels, by = levels_of([replay.frozen]), replay.frozen.schema.options.by
    sizes = {name: len(met) for name, met in levels.items()}
    if by:
        sizes[by] = len(replay.frozen.features.keys)
    if crowded := [name for name, size in sizes.items() if size > MAX_LEVELS]:
        yield f"Unlike the learners, the batch jobs tell apart only {MAX_LEVELS} levels of {listed(crowded)}."
    if (columns := len(Ensemble([replay.frozen]).spreads()) + len(levels)) > MAX_INPUTS:
        yield f"Unlike the learners, the batch jobs read only {MAX_INPUTS:,} of the {columns:,} columns."
    if left_out := list(ols["collinear"]):
        yield f"ols leaves out {listed(left_out)}, which on these rows its other columns explain."
    if (own := ols.get("own_weights")) and own["fitted"] < own["wanted"]:
        yield (
            f"The learners give each {by} its own weights. ols has room for {own['fitted']:,} of those "
            f"{own['wanted']:,}, and the keys share the rest."
        )


def on_scores(
    held: Holdout, verdict: Mapping[str, Any], online: Sequence[str], ordered: bool, target: str
) -> Iterator[str]:
    if ordered:
        yield ORDER
    losses, best_batch = verdict["losses"], verdict["best_batch"]
    for name in held.fitted:
        if silent := int(np.isnan(held.predictions[name][:, 0]).sum()):
            rows = counted(silent, "held-out row")
            yield f"{name} has no prediction for {rows}, and is scored on the rest."
    if not verdict["enough"] or not (scored := [name for name in online if name in losses]):
        return
    best = min(scored, key=losses.__getitem__)
    leads = losses[best] < losses[best_batch] and verdict["gaps"][best]["beyond_noise"]
    if leads and losses.get(best + FROZEN, 0.0) > (losses[best] + losses[best_batch]) / 2:
        yield (
            f"{best} leads because it keeps learning: frozen at the split, it loses most of that lead. "
            "Expect that lead only if labels come as promptly as here; learn --delay tries later ones."
        )
    baseline = min((name for name in losses if name.startswith("baseline_")), key=losses.__getitem__)
    if losses[baseline] < losses[best]:
        hint = f" Try the last label as a feature: --feature {shlex.quote(str(Lag(target, 1)))}."
        yield f"No online learner beats {baseline}." + hint * (baseline == "baseline_last")


def on_baselines(verdict: Mapping[str, Any], board: Scoreboard) -> Iterator[str]:
    losses, constant = verdict["losses"], board.series[-2]
    if beaten := [f"{name} ({four_digits(losses[name])})" for name in verdict["hopeless"]]:
        yield (
            f"Hopeless on these rows, where {constant} has {board.measure.a_loss} of only "
            f"{four_digits(losses[constant])}: {', '.join(beaten)}."
        )
    if verdict["last_label_leads"]:
        rates = {name: loss.overall for name, loss in board.losses().items()}
        last = rates.pop(LAST)
        yield (
            f"{LAST} makes the fewest mistakes: it errs on {last:.2%} of the rows, and every model on "
            f"{min(rates.values()):.2%} or more. The log loss leaves it out, since it has no probabilities."
        )


def on_serving(
    verdict: Mapping[str, Any], rows: Mapping[str, Floats], online: Sequence[str]
) -> Iterator[str]:
    """The stored mix is judged on copies that are far less stale than the frozen models here."""
    losses = {name: verdict["losses"].get(name + FROZEN, np.inf) for name in online}
    best, served = min(online, key=losses.__getitem__), online[-1]
    trails = verdict["enough"] and losses[served] > _WORTH_A_CHANGE * losses[best]
    if trails and differs(rows[served + FROZEN] - rows[best + FROZEN]):
        yield (
            f"serve and predict answer with {served}. Frozen at the split, its loss is "
            f"{four_digits(losses[served])}, and that of {best} {four_digits(losses[best])}. "
            "If yours will go as long without labels, give them "
            f"--model {shlex.quote(best)}."
        )
