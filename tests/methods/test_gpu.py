"""Every method gives the same answers on the stand-in for a GPU as on the CPU."""

import shutil

import numpy as np
import pandas as pd
import pytest
import torch

import coverslip
from coverslip.evaluation.held_out import held_out
from coverslip.features.bags import read_features
from coverslip.inference.model import Model
from coverslip.methods.catalogue import BUILT_IN
from coverslip.pipeline.data.loading import load_data
from support import projects
from support.gpu import stand_in_gpu
from support.slides import write_scene
from support.studies import POLICY, STUDIES


def test_the_stand_in_refuses_what_a_gpu_refuses_and_rounds_as_one_does():
    ones = torch.ones(1, 1, 1, 1)
    with stand_in_gpu(), torch.no_grad():
        there = (ones + 2**-12).to("cuda")
        assert (there.device.type, ones.device.type) == ("cuda", "cpu")
        assert torch.conv2d(there, there).cpu().numpy() == 1
        with torch.autocast("cuda", torch.float16):
            assert torch.conv2d(300 * there, 300 * there).isinf()
        with pytest.raises(RuntimeError, match="two devices"):
            there + ones
        with pytest.raises(TypeError, match="NumPy"):
            there.numpy()


@pytest.mark.parametrize("method", BUILT_IN)
def test_held_out_predictions_and_new_scores_are_the_cpus(method, trained, tmp_path):
    project = trained(method)
    folder, study = project.work("s") / "model", project.study("s")
    on_cpu = pd.read_parquet(project.work("s") / "held_out.parquet")
    on_cpu = on_cpu[on_cpu["patient"].isin(on_cpu["patient"].unique()[:10])]
    data = load_data(project, study)[1].of(set(on_cpu["patient"]))
    slides = sorted(project.root.glob("data/slides/*"))[1:3] or write_scene(
        tmp_path / "a.tiff", mpp=2.0
    )

    def scored(out):
        table = coverslip.predict(
            Model(folder), slides, out, study.cohort.mpp, allow_unfamiliar=True
        )
        return table.select_dtypes("number")

    with stand_in_gpu() as calls:
        on_gpu, new = held_out(Model(folder), data), scored(tmp_path / "gpu")
    assert calls["conv2d"]
    numbers = on_cpu.select_dtypes("number").columns.intersection(on_gpu.columns)
    close = {"rel": 1e-4, "abs": 2e-5, "nan_ok": True}
    assert on_gpu[numbers].to_numpy(float) == pytest.approx(
        on_cpu[numbers].to_numpy(float), **close
    )
    assert new["score"].notna().all()
    assert new.to_numpy() == pytest.approx(
        scored(tmp_path / "cpu").to_numpy(), **close | {"abs": 2e-3}
    )


@pytest.mark.long
@pytest.mark.parametrize("method", BUILT_IN)
def test_a_model_trained_and_evaluated_on_a_gpu_passes_the_gate_on_a_cpu(
    method, tiny_weights, tmp_path
):
    project = STUDIES[method](tmp_path, tiny_weights)
    (tmp_path / "registry/s").mkdir(parents=True)
    (tmp_path / "registry/s/policy.yaml").write_text(POLICY)
    projects.commit(tmp_path)
    with stand_in_gpu() as calls:
        projects.run_stages(project, "register")
    assert calls["backward"]
    assert "passes the gate" in projects.cli(project.root, "gate", "s")


def test_features_are_fp32_on_a_gpu_even_where_fp16_would_overflow(tmp_path, tiny):
    from safetensors.torch import load_file, save_file

    weights = shutil.copytree(tiny.name, tmp_path / "large") / "model.safetensors"
    values = load_file(weights)
    values["conv1.0.weight"] *= 1e6
    save_file(values, weights)
    large, slide = (
        tiny.model_copy(update={"name": str(weights.parent)}),
        write_scene(tmp_path / "a.tiff"),
    )
    tiling = coverslip.Tiling(mpp=2, tile_px=64)
    coverslip.embed(slide, tmp_path / "cpu", large, tiling)
    with stand_in_gpu():
        coverslip.embed(slide, tmp_path / "gpu", large, tiling)
    on_cpu, on_gpu = (read_features(tmp_path / name / "a.h5") for name in ("cpu", "gpu"))
    assert np.abs(on_gpu - on_cpu).max() < 1e-5 * np.abs(on_cpu).max()
