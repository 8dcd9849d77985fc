"""The ranges into which cut-offs divide a score."""

from bisect import bisect_right


def group_names(cutoffs: tuple[float, ...]) -> list[str]:
    """Name the ranges that cut-offs make."""
    between = [f"{low:g} to <{high:g}" for low, high in zip(cutoffs, cutoffs[1:], strict=False)]  # noqa: RUF007
    return [f"<{cutoffs[0]:g}", *between, f"≥{cutoffs[-1]:g}"]


def group_of(value: float, cutoffs: tuple[float, ...]) -> str:
    """Name the range of an unrounded value."""
    return group_names(cutoffs)[bisect_right(cutoffs, value)]
