"""The `encoder` section of a drafted study: a pathology encoder where there is a GPU to run it."""

from coverslip.features.presets import presets
from coverslip.pipeline.project import Project

_CHOICE = "midnight"
_LEAST_GPU_BYTES = 7e9  # its weights in fp32, and room for a small batch
_COSTS = (
    "# It costs a 4.5 GB download, 90 times the default's arithmetic for each tile, and bags",
    "# 3 times as large. Scoring new slides in good time then needs a GPU too.",
    "# It was trained on TCGA, so results on TCGA's slides may look better than they are.",
)


def _gpu_bytes() -> int:
    import torch

    return torch.cuda.get_device_properties(0).total_memory if torch.cuda.is_available() else 0


def draft_encoder(project: Project) -> list[str]:
    """Give the lines that choose an encoder or, with no GPU, offer one. params.yaml's stands."""
    if "encoder" in project.shared:
        return []
    licence, setting = presets()[_CHOICE].licence, f"encoder: {{name: {_CHOICE}}}\n"
    about = [f"# {_CHOICE} is a pathology encoder: not gated, {licence} licence.", *_COSTS]
    if _gpu_bytes() >= _LEAST_GPU_BYTES:
        return [
            "# There is a GPU, so this replaces the default, ImageNet encoder.",
            *about,
            setting,
        ]
    first = "# There is no GPU of 8 GB, so the encoder is the default, ImageNet one. It is weaker."
    return [first, *about, f"# {setting}"]
