"""The gate's verdict, which holds aggregates only."""

from dataclasses import asdict, dataclass
from typing import Any, Literal

from coverslip.core.files import require_format
from coverslip.reports.pages import render

FORMAT = 1

Status = Literal[
    "pass",
    "fail",
    "inconclusive",
    "worse",
    "not computable",
    "signed off",
    "too few",
    "shown",
    "shown, worse",
    "n/a",
]
SIGNABLE = ("inconclusive", "worse")
_REFUSING = ("fail", "not computable", *SIGNABLE)


@dataclass(frozen=True)
class Check:
    """One line of a verdict."""

    name: str
    status: Status
    detail: str

    @property
    def refuses(self) -> bool:
        return self.status in _REFUSING


def judged(name: str, passed: bool, detail: str) -> Check:
    """Make a check that either passes or fails."""
    return Check(name, "pass" if passed else "fail", detail)


@dataclass(frozen=True, repr=False)
class Verdict:
    """Whether `candidate` may replace `champion` under one policy.

    Attributes:
        checks: Each check's `name`, `status` and `detail`.
        passed: No check refuses it. The verdict itself is true just then.
        headline: The verdict in a sentence.
    """

    candidate: str
    model_hash: str
    champion: str | None
    champion_hash: str | None
    policy_hash: str
    policy_label: str
    simulated: bool
    checks: list[Check]

    @property
    def passed(self) -> bool:
        return not any(check.refuses for check in self.checks)

    @property
    def headline(self) -> str:
        if not self.passed:
            reasons = ", ".join(
                f"worse than the {check.name}" if check.status == "worse" else check.name
                for check in self.checks
                if check.refuses
            )
            return f"{self.candidate} is refused: {reasons}."
        worse = [
            check.name
            for check in self.checks
            if check.name.endswith(" baseline") and check.status in ("signed off", "shown, worse")
        ]
        though = f", though it is worse than the {' and the '.join(worse)}" if worse else ""
        return f"{self.candidate} passes the gate{though}."

    def to_json(self) -> dict[str, Any]:
        return {"format": FORMAT, "passed": self.passed, **asdict(self)}

    @classmethod
    def parse(cls, stored: dict[str, Any]) -> Verdict:
        require_format(stored["format"], FORMAT, "The stored verdict")
        values = {key: value for key, value in stored.items() if key not in ("format", "passed")}
        values["checks"] = [Check(**check) for check in stored["checks"]]
        return cls(**values)

    def table(self) -> str:
        """Lay the checks out for a terminal."""
        from tabulate import tabulate

        rows = [
            (c.name, c.status.upper() if c.refuses else c.status, c.detail) for c in self.checks
        ]
        table = tabulate(rows, ["Check", "Result", "Detail"], maxcolwidths=[24, None, 62])
        label = f"Policy: {self.policy_label}\n" if self.policy_label else ""
        return f"{table}\n\n{label}{self.headline}"

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        return self.table()

    def markdown(self) -> str:
        """Lay the checks out for a pull request."""
        return render("verdict.md", verdict=self)
