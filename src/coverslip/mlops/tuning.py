"""Searching a method's space with Ray Tune: Optuna proposes, and ASHA stops poor trials early."""

import math
import time
import warnings
from collections.abc import Mapping
from operator import attrgetter
from pathlib import Path
from typing import Any

from coverslip.core.errors import CoverslipError
from coverslip.core.progress import progress
from coverslip.core.settings import Settings, merged
from coverslip.methods.contract import Choice, Range
from coverslip.methods.dataset import Dataset
from coverslip.methods.parts import Fitter

_GRACE_EPOCHS = 4


def _trial(config: dict[str, Any], job: tuple[Fitter, str, Dataset, Settings, Any]) -> None:
    from ray import tune

    fitter, part, data, base, earlier = job
    lowest = math.inf

    def report(epoch: int, losses: Mapping[str, float]) -> None:
        nonlocal lowest
        lowest = min(lowest, losses["val_loss"])
        tune.report({"lowest": lowest, "row": {"epoch": epoch, **losses}})

    try:
        fitter.fit_part(
            part, data, base.parse(merged(base.plain(), config), "A trial"), earlier, report
        )
    except CoverslipError as error:
        tune.report({"lowest": 1e9, "failure": str(error)})


def _domain(space: Range | Choice) -> Any:
    from ray import tune

    if isinstance(space, Choice):
        return tune.choice(list(space.values))
    return (tune.loguniform if space.log else tune.uniform)(space.low, space.high)


def _contains(space: Range | Choice, value: Any) -> bool:
    return value in space.values if isinstance(space, Choice) else space.low <= value <= space.high


def _recorder(part: str, trials: dict[str, dict[str, Any]], bar: Any) -> Any:
    from ray import tune

    class Recorder(tune.Callback):
        def on_trial_start(self, trial: Any, **_: Any) -> None:
            record = {"part": part, "settings": trial.config, "curve": [], "loss": None}
            trials[trial.trial_id] = record | {"start_ms": int(1000 * time.time())}

        def on_trial_result(self, trial: Any, result: dict[str, Any], **_: Any) -> None:
            record = trials[trial.trial_id]
            if "failure" in result:
                record |= {"loss": None, "failure": result["failure"]}
            else:
                record["curve"].append(result["row"])
                record["loss"] = result["lowest"]

        def on_trial_complete(self, trial: Any, **_: Any) -> None:
            trials[trial.trial_id]["end_ms"] = int(1000 * time.time())
            bar.update()

        def on_trial_error(self, trial: Any, **_: Any) -> None:
            record = trials.setdefault(trial.trial_id, {})
            record |= {"loss": None, "failure": str(trial.get_error()).strip()[-600:]}
            self.on_trial_complete(trial)

    return Recorder()


def _search_part(
    job: tuple[Fitter, str, Dataset, Settings, Any],
    space: Mapping[str, Range | Choice],
    count: int,
    parallel: int,
    storage: Path,
) -> list[dict[str, Any]]:
    import optuna
    import ray
    from ray import tune
    from ray.tune.schedulers import ASHAScheduler
    from ray.tune.search.optuna import OptunaSearch

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    fitter, part, _, base, _ = job
    defaults = {key: attrgetter(key)(base) for key in space}
    first = [defaults] if all(_contains(space[key], v) for key, v in defaults.items()) else None
    node = max((n["Resources"] for n in ray.nodes() if n["Alive"]), key=lambda r: r.get("CPU", 0))
    share = {
        "cpu": max(1, node.get("CPU", 1) // parallel),
        "gpu": min(1, node.get("GPU", 0) / parallel),
    }
    trials: dict[str, dict[str, Any]] = {}
    with progress(None, "Tuning", count, "trials") as bar, warnings.catch_warnings(action="ignore"):
        tune.Tuner(
            tune.with_resources(tune.with_parameters(_trial, job=job), share),
            param_space={key: _domain(values) for key, values in space.items()},
            tune_config=tune.TuneConfig(
                metric="lowest",
                mode="min",
                num_samples=count,
                max_concurrent_trials=parallel,
                reuse_actors=True,
                search_alg=OptunaSearch(points_to_evaluate=first, seed=fitter.seed),
                scheduler=ASHAScheduler(
                    max_t=10**6, grace_period=_GRACE_EPOCHS, reduction_factor=2
                ),
            ),
            run_config=tune.RunConfig(
                storage_path=str(storage), verbose=0, callbacks=[_recorder(part, trials, bar)]
            ),
        ).fit()
    if sum("end_ms" in trial for trial in trials.values()) < count:
        raise KeyboardInterrupt  # Tune takes Ctrl-C as a request to return what it has
    return list(trials.values())


def search(
    fitter: Fitter, data: Dataset, base: Settings, trials: int, parallel: int, storage: Path
) -> dict[str, Any]:
    """The best `settings` on `data`, part by part, and the `trials`. Ray must be running.

    The first trial is the defaults. Settings that the study gives are not searched.
    """
    settings, records = base, []
    for part, spec in fitter.method.parts.items():
        space = {key: v for key, v in spec.space.items() if not base.gives(key)}
        if not space or part in fitter.given or not fitter.method.trains(part, base, data.reads):
            continue
        earlier = fitter.fit(data, settings, before=part).parts if spec.after else {}
        found = _search_part(
            (fitter, part, data, settings, earlier), space, trials, parallel, storage
        )
        finished = [trial for trial in found if trial["loss"] is not None]
        if not finished:
            raise CoverslipError(f"Every trial failed. The first: {found[0].get('failure')}")
        best = min(finished, key=lambda trial: trial["loss"])["settings"]
        settings = base.parse(merged(settings.plain(), best), "The best trial")
        records += found
    return {"settings": settings.plain(), "trials": records}
