import shutil

import pytest
import timm
import torch

from coverslip.evaluation.recipe import describe_recipe
from coverslip.pipeline.stages.plan import fingerprint_path, plan
from support import projects
from support.stand_ins import SMALL
from support.studies import SPLIT, write_patchworks, write_table


def save_weights(root):
    (root / "weights").mkdir(exist_ok=True)
    network = timm.create_model("vit_tiny_patch16_224", num_classes=0, img_size=32, **SMALL)
    torch.save(network.state_dict(), root / "weights/ours.pt")


def own_encoder_study(root):
    save_weights(root)
    encoder = {
        "name": "our-vit",
        "weights": "weights",
        "architecture": "vit_tiny_patch16_224",
        "options": SMALL | {"img_size": 32},
        "file": "ours.pt",
        "mean": [0.7, 0.5, 0.7],
        "std": [0.2, 0.2, 0.2],
        "crop": 0.8,
        "pooling": "class+mean",
        "licence": "In-house only",
    }
    cohort, tiling = {"features": None, "slides": "data/slides"}, {"mpp": 2, "tile_px": 32}
    return projects.write_study(root, cohort=cohort, tiling=tiling, encoder=encoder, split=SPLIT)


def test_new_weights_in_a_folder_with_no_configuration_are_noticed(tmp_path):
    project, seen = own_encoder_study(tmp_path), []
    for _ in range(2):
        plan(project)
        seen.append(fingerprint_path(project, "s", "embed").read_text())
        save_weights(tmp_path)
    assert seen[0] != seen[1]


@pytest.mark.long
def test_a_model_of_a_studys_own_encoder_scores_slides_with_nothing_else(tmp_path):
    write_table(tmp_path, write_patchworks(tmp_path, 50))
    projects.run_stages(project := own_encoder_study(tmp_path), "evaluate")
    for folder in ("weights", "pipelines", ".coverslip"):
        shutil.rmtree(tmp_path / folder)
    model, rows = projects.model_of(project), projects.held_out_csv(project).splitlines()
    patient, _, score = next(row for row in rows if ",test," in row).split(",")[:3]
    found = model.predict(tmp_path / f"data/slides/{patient}.tiff", allow_unfamiliar=True)
    assert found.slides["score"][0] == pytest.approx(float(score), abs=1e-4)
    lines = describe_recipe(model)
    assert "32 pixels in, cropped from 40" in lines["Encoder"]
    assert lines["Encoder licence"].startswith("In-house only")
