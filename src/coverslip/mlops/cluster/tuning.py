"""Searching a method's space with Ray Tune: Optuna proposes, and ASHA stops poor trials early.

Each finished trial is kept in a journal. A search that starts again proposes the same trials, and
replays those that it finds there, so it ends as an unbroken one would.
"""

import math
import tempfile
import time
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path
from typing import Any

from coverslip.contract.dataset import Dataset
from coverslip.contract.parts import Choice, Part, Range
from coverslip.core.errors import CoverslipError
from coverslip.core.files import read_json, write_json
from coverslip.core.hashing import digest
from coverslip.core.progress import progress
from coverslip.core.settings import Settings, merged
from coverslip.mlops.cluster.executor import RETRIES, init_worker
from coverslip.mlops.cluster.settings import TuneSettings
from coverslip.nets.schedule import Schedule
from coverslip.training.trainer import Trainer

_GRACE_EPOCHS = 4
Record = dict[str, Any]


@dataclass(frozen=True)
class _Job:
    """The search of one part. `journal` is a folder of its own."""

    trainer: Trainer
    part: str
    data: Dataset
    base: Settings
    earlier: Mapping[str, Part]
    journal: Path
    folder: str
    share: Mapping[str, float]

    @property
    def last_epoch(self) -> int | None:
        """The epoch whose weights training keeps; None if it keeps the best one."""
        space = self.trainer.parts(self.data, self.base)[self.part].space
        outer, _, inner = next(iter(space)).partition(".")
        section = getattr(self.base, outer) if inner else self.base
        if isinstance(section, Schedule) and section.patience is None:
            return section.epochs
        return None

    def entry(self, config: Mapping[str, Any]) -> Path:
        return self.journal / f"{digest(config)}.json"


def _trial(config: dict[str, Any], job: _Job) -> None:
    from ray import tune

    kept = math.inf

    def report(epoch: int, losses: Mapping[str, float]) -> None:
        nonlocal kept
        kept = losses["val_loss"] if job.last_epoch else min(kept, losses["val_loss"])
        tune.report({"kept_loss": kept, "row": {"epoch": epoch, **losses}})

    try:
        init_worker(job.folder, job.share["cpu"])
        if job.entry(config).exists():
            for row in read_json(job.entry(config))["curve"]:
                report(row["epoch"], row)
            return
        settings = job.base.parse(merged(job.base.to_json(), config), "A trial")
        job.trainer.fit_part(job.part, job.data, settings, job.earlier, report)
    except CoverslipError as error:
        tune.report({"kept_loss": 1e9, "failure": str(error)})


def _domain(space: Range | Choice) -> Any:
    from ray import tune

    if isinstance(space, Choice):
        return tune.choice(list(space.values))
    return (tune.loguniform if space.log else tune.uniform)(space.low, space.high)


def _contains(space: Range | Choice, value: Any) -> bool:
    return value in space.values if isinstance(space, Choice) else space.low <= value <= space.high


def _recorder(job: _Job, trials: dict[str, Record], bar: Any) -> Any:
    from ray import tune

    class Recorder(tune.Callback):
        def __reduce__(self) -> Any:  # Tune saves its callbacks, and a bar cannot be saved
            return tune.Callback, ()

        def on_trial_start(self, trial: Any, **_: Any) -> None:
            record = {"part": job.part, "settings": trial.config, "curve": [], "loss": None}
            trials[trial.trial_id] = record | {"start_ms": int(1000 * time.time())}

        def on_trial_result(self, trial: Any, result: dict[str, Any], **_: Any) -> None:
            record = trials[trial.trial_id]
            if "failure" in result:
                record |= {"loss": None, "failure": result["failure"]}
            else:  # a trial whose worker died starts again from its first epoch
                earlier = [row for row in record["curve"] if row["epoch"] < result["row"]["epoch"]]
                record |= {"curve": [*earlier, result["row"]], "loss": result["kept_loss"]}

        def on_trial_complete(self, trial: Any, **_: Any) -> None:
            record, entry = trials[trial.trial_id], job.entry(trial.config)
            record["end_ms"] = int(1000 * time.time())
            if entry.exists():
                record |= {key: read_json(entry)[key] for key in ("start_ms", "end_ms")}
            elif record["loss"] is not None:
                write_json(entry, record)
            bar.update()

        def on_trial_error(self, trial: Any, **_: Any) -> None:
            if trial.trial_id not in trials:
                self.on_trial_start(trial)
            trials[trial.trial_id] |= {
                "loss": None,
                "failure": str(trial.get_error()).strip()[-600:],
            }
            self.on_trial_complete(trial)

    return Recorder()


def _search_part(
    job: _Job, space: Mapping[str, Range | Choice], budget: TuneSettings
) -> list[Record]:
    import optuna
    from ray import tune
    from ray.tune.schedulers import ASHAScheduler
    from ray.tune.search.optuna import OptunaSearch

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    defaults = {key: attrgetter(key)(job.base) for key in space}
    first = [defaults] if all(_contains(space[key], v) for key, v in defaults.items()) else None
    trials = dict[str, Record]()
    seconds = budget.minutes and 60 * budget.minutes
    start = time.time()
    job.journal.mkdir(parents=True, exist_ok=True)
    with (
        progress(None, "Tuning", budget.trials or None, "trials") as bar,
        warnings.catch_warnings(action="ignore"),
        tempfile.TemporaryDirectory(dir=job.journal, ignore_cleanup_errors=True) as storage,
    ):
        tune.Tuner(
            tune.with_resources(tune.with_parameters(_trial, job=job), dict(job.share)),
            param_space={key: _domain(values) for key, values in space.items()},
            tune_config=tune.TuneConfig(
                metric="kept_loss",
                mode="min",
                num_samples=budget.trials or -1,
                time_budget_s=seconds,
                max_concurrent_trials=budget.parallel,
                reuse_actors=True,
                search_alg=OptunaSearch(points_to_evaluate=first, seed=job.trainer.seed),
                scheduler=ASHAScheduler(
                    max_t=10**6, grace_period=_GRACE_EPOCHS, reduction_factor=2
                ),
            ),
            run_config=tune.RunConfig(
                name=Path(storage).name,
                storage_path=storage,
                verbose=0,
                callbacks=[_recorder(job, trials, bar)],
                failure_config=tune.FailureConfig(max_failures=RETRIES),
            ),
        ).fit()
    ended = [trial for trial in trials.values() if "end_ms" in trial]
    timed_out = seconds and time.time() - start >= seconds
    if len(ended) < (budget.trials or math.inf) and not timed_out:
        raise KeyboardInterrupt  # Tune takes Ctrl-C as a request to return what it has
    return ended


def best_trial(trials: list[Record], last_epoch: int | None) -> Record:
    """Pick the trial whose kept weights have the lowest validation loss.

    Where the last epoch is kept, a trial that was stopped early says nothing of its end.
    """
    finished = [trial for trial in trials if trial["loss"] is not None]
    if not finished:
        why = f"The first: {trials[0].get('failure')}" if trials else "Raise tune.minutes."
        raise CoverslipError(f"No trial finished. {why}")
    whole = [trial for trial in finished if trial["curve"][-1]["epoch"] == last_epoch]
    return min(whole or finished, key=lambda trial: trial["loss"])


def search(
    trainer: Trainer,
    data: Dataset,
    base: Settings,
    budget: TuneSettings,
    share: Mapping[str, float],
    store: Path,
) -> Record:
    """Find the best `settings` on `data`, part by part, and list the `trials`. Ray must be running.

    The first trial is the defaults. Settings that the study gives are not searched. Each trial
    gets `share` of a node, and journals are kept below `store`.
    """
    settings, records = base, list[Any]()
    for part, spec in trainer.parts(data, base).items():
        space = {key: values for key, values in spec.space.items() if not base.is_set(key)}
        if not space or part in trainer.given or not spec.enabled:
            continue
        earlier = trainer.fit(data, settings, before=part).parts if spec.after else {}
        key = [trainer.keys(data, settings)[part], [*space]]
        job = _Job(
            trainer, part, data, settings, earlier, store / digest(key), str(Path.cwd()), share
        )
        whole = job.journal / f"search-{digest(budget.to_json())}.json"
        found = read_json(whole) if whole.exists() else _search_part(job, space, budget)
        best = best_trial(found, job.last_epoch)["settings"]
        write_json(whole, found)
        settings = base.parse(merged(settings.to_json(), best), "The best trial")
        records += found
    return {"settings": settings.to_json(), "trials": records}
