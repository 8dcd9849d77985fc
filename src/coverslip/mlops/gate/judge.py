"""The gate: load a candidate back from the registry, rescore it, and run the checks."""

import io
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pandas as pd

from coverslip.cohort.splits import TEST
from coverslip.contract.dataset import Dataset
from coverslip.core.errors import CoverslipError, format_list
from coverslip.core.settings import flattened
from coverslip.evaluation.baselines import baseline_predictions
from coverslip.evaluation.held_out import held_out
from coverslip.features.recipe import mismatch
from coverslip.mlops.gate import statistical_checks as statistics
from coverslip.mlops.gate.policy import Policy
from coverslip.mlops.gate.signoffs import signoffs_of
from coverslip.mlops.gate.verdict import SIGNABLE, Check, Verdict, judged
from coverslip.mlops.tracking.audit import Audit
from coverslip.mlops.tracking.registry import Registry, Version
from coverslip.tasks.answers import answered, with_unanswered_wrong
from coverslip.tasks.estimates import fewest_events, gain, group_columns, with_predictions
from coverslip.tasks.multilabel.outcome import MultiLabelOutcome
from coverslip.training.membership import pseudonyms
from coverslip.training.saved_model import SavedModel

_LINEAGE = ("git.commit", "code.hash", "data.dataset", "data.files", "split.hash", "study.method")
_COMPARISON = "non-inferiority"


@dataclass(frozen=True)
class _Scored:
    """A registered model's held-out predictions: recomputed if it takes this data, and logged."""

    model: SavedModel
    fresh: pd.DataFrame | None
    logged: pd.DataFrame | None

    def drift(self) -> tuple[int, float]:
        """Count the rows scored both times from the same files, and find the largest difference."""
        if self.fresh is None or self.logged is None:
            return 0, float("nan")
        both = self.fresh.merge(self.logged, on=["patient", "content"], suffixes=("", " logged"))
        numeric = [name for name in self.logged if name == "score" or name.startswith("p_")]
        # Where neither run gave a score they agree; where only one did, they do not.
        pairs = [(both[name].fillna(-1e9), both[f"{name} logged"].fillna(-1e9)) for name in numeric]
        scores = self.logged["score"]
        scale = self.model.task.score_range or scores.max() - scores.min() or 1
        gaps = [(fresh - logged).abs().max() / scale for fresh, logged in pairs]
        return len(both), float(pd.Series(gaps).max(skipna=False))


def _score(registry: Registry, version: Version, data: Dataset, audit: Audit) -> _Scored:
    model, fresh = registry.load(version, afresh=True), None
    model.require_membership()
    if _classes(model) == _classes(data):
        try:
            fresh = held_out(model, data)
        except CoverslipError:
            pass  # the data is of another recipe; the message may name a patient, so is not kept
        else:
            audit.record_scoring(model, "gate")
    logged = registry.artifact(version, "held_out.parquet")
    return _Scored(model, fresh, pd.read_parquet(io.BytesIO(logged)) if logged else None)


def _provenance(lineage: dict[str, Any], version: Version) -> Iterator[Check]:
    checks = lineage.get("checks")
    if checks:
        failed = sum(not passed for passed in checks.values())
        detail = f"{len(checks) - failed} of {len(checks)} checks passed"
        yield judged("cohort validation", not failed, detail)
    else:
        yield Check("cohort validation", "not computable", "no record of the cohort's checks")
    absent = [key for key in _LINEAGE if not flattened(lineage).get(key)]
    if lineage.get("model_hash") != version.hash:
        absent.append("this model's hash")
    if absent:
        yield Check("lineage", "fail", f"lacks {', '.join(absent)}")
    else:
        changes = " with uncommitted changes" if lineage["git"]["dirty"] else ""
        detail = (
            f"commit {lineage['git']['commit'][:10]}{changes}; data, split and settings recorded"
        )
        yield Check("lineage", "pass", detail)


def _reproduction(candidate: _Scored, policy: Policy) -> Check:
    rows, gap = candidate.drift()
    if not rows:
        return Check(
            "reproducibility", "not computable", "no logged prediction is of today's files"
        )
    detail = f"{rows} predictions differ from the logged ones by at most {gap:.1g}"
    return judged("reproducibility", gap <= policy.tolerance, detail)


def _test_set_leakage(model: SavedModel, data: Dataset, others: set[str]) -> Check:
    trained = model.members(TEST, "train") | set(pseudonyms(model.trained_on(data)))
    test_set = model.test_set | others
    if not test_set:
        return Check("test-set seal", "n/a", "no test set; predictions are out of fold")
    if leaked := len(trained & test_set):
        detail = (
            f"trained on {leaked} of the {len(test_set)} patients in its or the champion's test set"
        )
        return Check("test-set seal", "fail", f"{detail}; restore the study's split settings")
    return Check("test-set seal", "pass", f"trained on none of {len(test_set)} test-set patients")


def _comparison(model: SavedModel, table: pd.DataFrame, champion: _Scored, policy: Policy) -> Check:
    rows, gap = champion.drift()
    fresh = rows > 0 and gap <= policy.tolerance
    current = champion.fresh if fresh else champion.logged
    keys = ["patient", *table.filter(["slide", "tile"])]
    comparable = champion.model.unit == model.unit and _classes(champion.model) == _classes(model)
    if current is None or not comparable or not _same_outcome(model, table, champion, keys):
        detail = f"{champion.model.name} has other classes or another outcome; use a new study name"
        return Check(_COMPARISON, "not computable", detail)
    theirs, ours = champion.model.outcome.columns_in(current), model.outcome.columns_in(table)
    predictions = current.drop(columns=[*model.outcome.required, *theirs])
    table = table.drop(columns=list(set(ours) - set(theirs)))  # compare the targets that both have
    paired = table[keys].reset_index().merge(predictions, on=keys).set_index("index")
    shared, task = table.loc[paired.index], model.task
    scored = answered(task, shared)
    patients = scored["patient"].nunique()
    if patients < policy.min_patients or fewest_events(task, scored) < policy.min_events:
        detail = f"it scores only {patients} patients who are held out from {champion.model.name}"
        return Check(_COMPARISON, "not computable", detail)
    sides = (shared, with_predictions(shared, paired))
    gained = gain(model.task, *(with_unanswered_wrong(task, side) for side in sides))
    status = statistics.compare(gained, policy.margin)
    detail = f"differs from {champion.model.name} by {gained}"
    detail += f" on {shared['patient'].nunique()} patients"
    if declined := len(shared) - len(scored):
        detail += f", with no score for {declined} {model.unit}s"
    detail += f"; the margin is {policy.margin:g}"
    if dropped := [name for name in _targets(champion.model) if name not in _targets(model)]:
        # Leaving out the weakest targets would raise the mean, so a person must agree to it.
        status = "inconclusive" if status == "pass" else status
        detail += f"; it no longer predicts {format_list(dropped)}"
    if not fresh:
        detail += (
            "; the champion takes other features or scores otherwise now, so its logged"
            " predictions were used"
        )
    if model.test_set and (folded := paired["patient"][paired["fold"] != TEST].nunique()):
        detail += f"; the champion's fold models scored the {folded} that it trained on"
    return Check(_COMPARISON, status, detail)


def _same_outcome(
    model: SavedModel, table: pd.DataFrame, champion: _Scored, keys: list[str]
) -> bool:
    """Tell whether two models share an outcome. A renamed column must agree on each patient."""
    titles = {each.task.titles[each.task.primary] for each in (model, champion.model)}
    if len(titles) > 1 and model.method.name == champion.model.method.name:
        return False  # as with AUCs at two horizons
    if model.outcome.required != champion.model.outcome.required:
        return False
    defining = {"column", "time", "merge", "cutoff", "event", "unit", "start", "censored_time"}
    names = [each.outcome.model_dump(include=defining) for each in (model, champion.model)]
    if shared := set(_targets(model)) & set(_targets(champion.model)):
        names = [own | {"column": shared} for own in names]
    elif _targets(model):
        return False
    if names[0] == names[1] or champion.logged is None:
        return names[0] == names[1]
    same = table.merge(champion.logged, on=[*keys, *model.outcome.required])
    return len(same) == len(table.merge(champion.logged, on=keys))


def _targets(model: SavedModel) -> tuple[str, ...]:
    return model.outcome.column if isinstance(model.outcome, MultiLabelOutcome) else ()


def _classes(subject: SavedModel | Dataset) -> Any:
    return getattr(subject.outcome, "classes", None)


def _apply_signoffs(
    checks: list[Check], version: Version, champion: Version | None, policy: Policy
) -> list[Check]:
    """Apply sign-offs. One counts only against the champion that it was given against."""
    signers = [
        signoff["reviewer"]
        for signoff in signoffs_of(version)
        if champion is None or champion.hash in (version.hash, signoff["against"])
        if policy.accepts(signoff["reviewer"])
    ]
    accepted = f"; accepted by {', '.join(signers)}" if signers else "; needs `coverslip sign`"
    checks = [
        Check(check.name, "signed off" if signers else check.status, check.detail + accepted)
        if check.status in SIGNABLE
        else check
        for check in checks
    ]
    if policy.reviewers:
        detail = f"one of {', '.join(policy.reviewers)} must sign{accepted}"
        checks.append(judged("review", bool(signers), detail))
    return checks


@dataclass(frozen=True)
class Gate:
    """Judges versions on a study's current data. `test_set` is that data's own test set."""

    registry: Registry
    audit: Audit
    data: Dataset
    test_set: list[str]
    policy: Policy

    def judge(self, version: Version, champion: Version | None, champion_absent: bool) -> Verdict:
        """Judge `version` as a successor to `champion`. No logged metric decides the verdict."""
        checks = list(_provenance(self.registry.record(version, "lineage.json"), version))
        checks += self._model_checks(
            version, champion if champion and champion.hash != version.hash else None
        )
        if champion_absent:
            detail = (
                "git's champion is not in this store; set MLFLOW_TRACKING_URI, or run `dvc repro`"
                " at the commit that promoted it"
            )
            absent = Check(_COMPARISON, "not computable", detail)
            checks = [absent if check.name == _COMPARISON else check for check in checks]
        return Verdict(
            str(version),
            version.hash,
            str(champion) if champion else None,
            champion.hash if champion else None,
            self.policy.hash,
            self.policy.label,
            version.tags.get("simulated") == "true",
            _apply_signoffs(checks, version, champion, self.policy),
        )

    def _model_checks(self, version: Version, champion: Version | None) -> Iterator[Check]:
        try:
            candidate = _score(self.registry, version, self.data, self.audit)
            current = _score(self.registry, champion, self.data, self.audit) if champion else None
        except CoverslipError as error:
            yield Check("integrity", "fail", str(error))
            return
        model, everyone, policy = candidate.model, candidate.fresh, self.policy
        others = set(pseudonyms(self.test_set))
        if current and not policy.allow_new_test_set:
            others |= current.model.test_set
        yield _test_set_leakage(model, self.data, others)
        if everyone is None or model.reported(everyone).empty:
            why = mismatch(model.recipe, self.data.recipe) or "other classes, features or patients"
            detail = f"the study's present data does not suit it ({why}); check out its commit"
            yield Check("fresh scoring", "not computable", detail)
            return
        table = model.reported(everyone)
        yield _reproduction(candidate, policy)
        yield statistics.sample_size(model, table, policy)
        yield from statistics.floors(model, table, policy)
        yield from statistics.within_hospitals(model, everyone, policy)
        strict = with_unanswered_wrong(model.task, everyone)
        names, split = {"hospital", "clinical", *policy.beat_baselines}, model.split_of(self.data)
        baselines = baseline_predictions(model, self.data, split, names, table.index)
        yield from statistics.baselines(model, strict.loc[table.index], baselines, policy)
        logged = self.registry.record(version, "evaluation.json")
        yield from statistics.logged_baselines(logged, baselines)
        if current:
            yield _comparison(model, table, current, policy)
        else:
            yield Check(_COMPARISON, "n/a", "there is no other champion to compare with")
        inherited = current.logged if current and current.logged is not None else pd.DataFrame()
        yield from statistics.subgroups(model, strict, policy, group_columns(inherited))
        yield from statistics.calibration(model, strict.loc[table.index], policy)
        yield from statistics.out_of_distribution(model, table)
        findings = model.task.findings(answered(model.task, everyone))
        yield from (Check(topic, "shown", detail) for topic, detail in findings.items())
        if "decision" in table:
            yield statistics.referral(table, model.outcome.classes)
