"""One module for each stage of `dvc.yaml`, each with `run(project, study)`.

A stage that a study does not need returns before it imports anything heavy.
"""

STAGES = (
    "check",
    "tile",
    "embed",
    "tune",
    "train",
    "evaluate",
    "explain",
    "report",
    "register",
    "gate",
)
