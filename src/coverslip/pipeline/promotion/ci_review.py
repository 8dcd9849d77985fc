"""Promotion through CI: judge what a branch changes in `registry/`, under the base's policies."""

from dataclasses import dataclass
from functools import partial

from coverslip.core.errors import CoverslipError
from coverslip.core.git import git
from coverslip.core.settings import parse_yaml
from coverslip.mlops.gate.policy import Policy, policy_name
from coverslip.mlops.promotion.champion_file import ChampionFile
from coverslip.pipeline.project import Project
from coverslip.pipeline.promotion import gating
from coverslip.pipeline.registry import StudyRegistry, open_study_registry


@dataclass(frozen=True)
class Review:
    """One study's outcome, with Markdown that holds aggregates only."""

    passed: bool
    markdown: str


def _read_at_commit(project: Project, commit: str, name: str) -> dict[str, object]:
    path = f"{commit}:./registry/{name}"
    return parse_yaml((git(project.root, "show", path) or "").encode(), path)


def _review(models: StudyRegistry, before: ChampionFile, apply: bool) -> Review | None:
    study, after = models.study, ChampionFile.read(models.champions.path)
    live = models.registry.live()
    if after == before and (not apply or (live and live.hash) == after.champion):
        return None
    # Proposals that never went live may be withdrawn; all else in the history must stand.
    kept = list(before.history)
    for event in reversed(before.pending(models.audit.moves())):
        if not event.proposed or event in after.history or (live and live.hash) == event.model:
            break
        kept.pop()
    if list(after.history[: len(kept)]) != kept:
        advice = "This change rewrites its history. Merge the base branch, and propose again."
        return Review(False, f"### {study} is refused\n\n{advice}\n")
    version = models.champions.named()
    if len(after.history) == len(kept) and (live and live.hash) == after.champion:
        return Review(True, f"### The proposal for {study} is withdrawn\n")
    if version is None:
        return Review(False, f"### {study} is refused\n\nMLflow has a champion that git lacks.\n")
    if after.history[-1].action == "rollback" and models.audit.was_live(version.hash):
        review = Review(
            True, f"### {version} is restored\n\nA rollback to an earlier champion is not gated.\n"
        )
    else:
        # What counts is what is live, in case an earlier merge never got there.
        champion = live or models.champions.version_of(kept[-1].model if kept else None)
        verdict = gating.judge(models, version, champion)
        review = Review(verdict.passed, verdict.markdown())
    if apply and review.passed:
        models.champions.sync(partial(gating.judge, models), gated=True)
    return review


def review(project: Project, base: str, apply: bool = False) -> list[Review]:
    """Gate each champion that differs from the one at the commit `base`.

    With `apply`, move the alias of each that passes.
    """
    commit = git(project.root, "rev-parse", "--verify", "--end-of-options", f"{base}^{{commit}}")
    if commit is None:
        raise CoverslipError(
            f"'{base}' is no commit here. Fetch it (`fetch-depth: 0` in a workflow)."
        )
    listed = git(project.root, "ls-tree", "-r", "--name-only", commit, "registry/") or ""
    reviews, files = [], [name.removeprefix("registry/") for name in listed.splitlines()]
    for study in sorted(path.stem for path in (project.root / "pipelines").glob("*.yaml")):
        before = ChampionFile.parse(
            _read_at_commit(project, commit, f"{study}/champion.yaml"), base
        )
        if not before.history and not (project.registry(study) / "champion.yaml").exists():
            continue
        with open_study_registry(project, study) as models:
            models.policy = Policy.parse(
                _read_at_commit(project, commit, policy_name(study, files)), base
            )
            if outcome := _review(models, before, apply):
                reviews.append(outcome)
    return reviews
