"""Reviewers' sign-offs, stored as tags on a version."""

import json

from coverslip.core.git import now
from coverslip.core.hashing import digest
from coverslip.mlops.tracking.registry import Registry, Version

_PREFIX = "signoff."


def sign(
    registry: Registry, version: Version, champion: Version | None, reviewer: str, reason: str
) -> None:
    """Record that a reviewer accepts `version` in place of `champion`."""
    against = champion.hash if champion else None
    signoff = {"reviewer": reviewer, "at": now(), "reason": reason, "against": against}
    registry.tag(version, _PREFIX + digest([reviewer, against])[:8], json.dumps(signoff))


def signoffs_of(version: Version) -> list[dict[str, str]]:
    """List a version's sign-offs, oldest first."""
    found = [json.loads(value) for key, value in version.tags.items() if key.startswith(_PREFIX)]
    return sorted(found, key=lambda signoff: signoff["at"])
