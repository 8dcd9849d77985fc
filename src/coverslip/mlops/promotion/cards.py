"""Model cards, and keeping each version's verdict and card in the registry."""

import json
from pathlib import Path

from coverslip.core.files import write_json, write_text
from coverslip.mlops.gate.signoffs import signoffs_of
from coverslip.mlops.gate.verdict import Verdict
from coverslip.mlops.tracking.audit import Audit
from coverslip.mlops.tracking.registry import Registry, Version
from coverslip.reports.pages import render


def card(registry: Registry, audit: Audit, version: Version) -> str:
    """Render a version's model card in Markdown. It holds aggregates only."""
    version = registry.resolve(version.number)  # for its newest tags
    summary, lineage, verdict = (
        registry.record(version, f"{name}.json") for name in ("evaluation", "lineage", "verdict")
    )
    if not summary or not lineage:
        return f"# {version}\n\nIts evaluation or lineage is missing from the registry.\n"
    scorings = audit.scorings()
    return render(
        "card.md",
        version=version,
        s=summary,
        lineage=lineage,
        verdict=Verdict.parse(verdict) if verdict else None,
        signoffs=signoffs_of(version),
        scorings=len(scorings),
        own_scorings=sum(scoring["model"] == version.hash for scoring in scorings),
        models_scored=len({scoring["model"] for scoring in scorings}),
    )


def keep_card(registry: Registry, audit: Audit, version: Version) -> None:
    """Store a version's card with its run."""
    registry.keep(version, "card.md", card(registry, audit, version))


def keep_verdict(registry: Registry, audit: Audit, version: Version, verdict: Verdict) -> None:
    """Store a verdict with its version, and renew the card.

    A version that has been live keeps the verdict that put it there, unless it fails while live.
    """
    was_live = audit.was_live(version.hash)
    fails_live = verdict.champion_hash == version.hash and not verdict.passed
    if fails_live or not (was_live and version.tags.get("gate") == "passed"):
        registry.keep(version, "verdict.json", json.dumps(verdict.to_json(), indent=1))
        refusals = ", ".join(check.name for check in verdict.checks if check.refuses)
        registry.tag(version, "gate", "passed" if verdict.passed else f"refused: {refusals}")
    keep_card(registry, audit, version)


def write_verdict(folder: Path, verdict: Verdict) -> None:
    """Write `gate.md` and `gate.json`."""
    write_text(folder / "gate.md", verdict.markdown())
    write_json(folder / "gate.json", verdict.to_json())
