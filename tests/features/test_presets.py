import json
import re
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from safetensors.torch import load_file, save_file

from coverslip.core.errors import CoverslipError
from coverslip.core.settings import parse_yaml
from coverslip.features import encoder as encoders
from coverslip.features import encoder_loading
from coverslip.features.encoder import Encoder
from coverslip.features.presets import find_preset, presets
from coverslip.features.recipe import EncoderRecipe, EncoderSettings, Recipe
from coverslip.nets.runtime import Runtime
from coverslip.slides.settings import Tiling
from support.networks import save_tiny
from support.stand_ins import SMALL, stand_in

IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
NORMALISATIONS = {
    "midnight|kaiko": ((0.5,) * 3, (0.5,) * 3),
    "h-optimus|h0|mettle": ((0.707223, 0.578729, 0.703617), (0.211883, 0.230117, 0.177517)),
    "hibou": ((0.7068, 0.5755, 0.722), (0.195, 0.2316, 0.1816)),
    "lunit": ((0.70322989, 0.53606487, 0.66096631), (0.21716536, 0.26081574, 0.20723464)),
}
CROPPED = ("gigapath", "gigapath-flash", "openmidnight-1.1")
WITH_MEAN = ("midnight", "midnight-spectra", "virchow", "virchow2", "mettle")
PATHOLOGY = [name for name in presets() if name != "resnet50-trunc"]
TILES = np.random.default_rng(0).integers(0, 256, (2, 256, 256, 3), np.uint8)


@pytest.fixture
def uncompiled(monkeypatch):
    monkeypatch.setattr(encoders, "Runtime", partial(Runtime, device=torch.device("cpu")))


def encoded(encoder):
    side = encoder.recipe.read_px
    return np.array(list(encoder.encode(TILES[:, :side, :side].copy())))


def identity(recipe):
    return Recipe(tiling=Tiling(), encoder=recipe).identity()


def check_preset(name, folder):
    settings, tokens_of = stand_in(name, folder)
    encoder = Encoder(EncoderSettings(**settings))
    mean, std = next((v for k, v in NORMALISATIONS.items() if re.match(k, name)), IMAGENET)
    seen = TILES[:, 16:240, 16:240] if name in CROPPED else TILES[:, :224, :224]
    with torch.no_grad():
        tokens = tokens_of(torch.tensor((seen / 255 - mean) / std).permute(0, 3, 1, 2).float())
    patches = [tokens[:, -256:].mean(1)] if name in WITH_MEAN else []
    assert encoded(encoder) == pytest.approx(torch.cat([tokens[:, 0], *patches], 1), abs=1e-3)
    return encoder


@pytest.mark.parametrize("name", PATHOLOGY)
def test_each_preset_gives_what_its_publishers_recipe_does(uncompiled, tmp_path, name):
    check_preset(name, tmp_path)


@pytest.mark.long
@pytest.mark.parametrize("name", PATHOLOGY)
def test_each_preset_compiles_and_is_restored_from_its_recipe(tmp_path, name):
    recipe = check_preset(name, tmp_path).recipe
    stored = EncoderRecipe.model_validate_json(recipe.model_dump_json())
    assert Encoder.restore(stored, tmp_path).recipe == recipe


@pytest.mark.long
@pytest.mark.parametrize(
    ("name", "millions"),
    {
        "uni": 303,
        "uni2-h": 681,
        "gigapath-flash": 22,
        "gpfm": 303,
        "keep": 303,
        "mettle": 1135,
    }.items(),
)
def test_a_preset_that_builds_its_network_has_the_published_size(name, millions):
    preset = presets()[name]
    with torch.device("meta"):
        network = timm.create_model(preset.architecture, **encoder_loading._timm_options(preset))
    assert round(sum(each.numel() for each in network.parameters()) / 1e6) == millions


def test_every_preset_has_its_licence_and_its_row_in_the_manual():
    manual = (Path(__file__).parents[2] / "docs/encoders.md").read_text().splitlines()
    for name, preset in presets().items():
        (row,) = (line for line in manual if re.match(rf"\| [^|]*`{re.escape(name)}`", line))
        assert f"| {preset.licence} |" in row


def test_a_repositorys_name_means_its_preset():
    for name in PATHOLOGY:
        assert find_preset(presets()[name].repository.upper()) is presets()[name]
    assert find_preset("resnet50.tv_in1k") is None


def test_a_pinned_revision_is_the_one_downloaded(monkeypatch, tmp_path):
    asked, settings = [], stand_in("openmidnight-1.1", tmp_path)[0]

    def download(repo_id, filename, revision, **_):
        asked.append((repo_id, filename, revision[:8]))
        return str(tmp_path / filename)

    for module in (encoder_loading, timm.models._hub):
        monkeypatch.setattr(module, "hf_hub_download", download)
    from_hub = Encoder(EncoderSettings(name="medarc/OpenMidnight-1.1")).recipe
    assert identity(from_hub) == identity(Encoder(EncoderSettings(**settings)).recipe)
    assert {(repository, at) for repository, _, at in asked} == {(from_hub.name, "a9ed8ab8")}


def test_a_released_presets_identity_has_no_new_keys(tmp_path):
    recipe = Encoder(EncoderSettings(**stand_in("virchow2", tmp_path)[0])).recipe
    released = {"weights_hash", "input_px", "mean", "std", "pooling", "precision", "calibration"}
    assert set(identity(recipe)) - set(identity(None)) == released


@pytest.mark.parametrize("name", ["lunit-s16", "gigapath"])
def test_a_recipe_from_before_its_preset_encodes_as_it_did(uncompiled, tmp_path, name):
    today = Encoder(EncoderSettings(**stand_in(name, tmp_path)[0]))
    then = Encoder(EncoderSettings(name=str(tmp_path), options={"img_size": 224}, input_px=224))
    stored = then.recipe.model_dump(exclude={"preset", "options"})
    recipe = EncoderRecipe(**stored | {"name": presets()[name].repository})
    restored = Encoder.restore(recipe, tmp_path)
    assert identity(restored.recipe) == identity(recipe) != identity(today.recipe)
    assert encoded(restored) == pytest.approx(encoded(then))
    assert recipe.licence == presets()[name].licence


def test_options_that_leave_the_weights_alone_still_change_the_identity(tmp_path):
    settings, _ = stand_in("uni", tmp_path)
    usual, other = (Encoder(EncoderSettings(**settings, options=o)) for o in ({}, {"num_heads": 3}))
    assert usual.recipe.weights_hash == other.recipe.weights_hash
    assert identity(usual.recipe) != identity(other.recipe)


def test_a_folder_with_no_configuration_loads_by_its_presets_architecture(tmp_path):
    settings, _ = stand_in("uni", tmp_path)
    wanted = Encoder(EncoderSettings(**settings)).recipe.weights_hash
    torch.save(load_file(tmp_path / "model.safetensors"), tmp_path / "pytorch_model.bin")
    for name in ("config.json", "model.safetensors"):
        (tmp_path / name).unlink()
    assert Encoder(EncoderSettings(**settings, options=SMALL)).recipe.weights_hash == wanted


def test_a_mean_of_tokens_leaves_out_the_class_and_register_tokens(uncompiled, tmp_path):
    settings, _ = stand_in("hibou-b", tmp_path)
    plain = {"mean": (0, 0, 0), "std": (1, 1, 1)}
    encoder = Encoder(EncoderSettings(**settings, **plain, pooling="mean"))
    x = torch.tensor(TILES[:, :224, :224] / 255).permute(0, 3, 1, 2).float()
    tokens = encoder.network[1].backbone(x).last_hidden_state.detach()
    assert tokens.shape[1] == 261
    assert encoded(encoder) == pytest.approx(tokens[:, 5:].mean(1), abs=1e-4)


def test_weights_that_would_be_random_are_refused_though_timm_lets_them_by(tmp_path):
    file = save_tiny(tmp_path) / "model.safetensors"
    save_file({k: v for k, v in load_file(file).items() if k != "conv1.0.weight"}, file)
    with pytest.raises(CoverslipError, match=r"lacks weights for conv1\.0\.weight"):
        Encoder(EncoderSettings(name=str(tmp_path)))


@pytest.mark.parametrize(
    ("name", "changed", "message"),
    [
        ("virchow", {"name": "mine"}, "size mismatch.*fit the architecture"),
        ("gpfm", {"options": SMALL | {"depth": 2}}, "lacks weights for blocks.1"),
        ("gpfm", {"options": SMALL | {"deep": 2}}, "unexpected keyword argument 'deep'"),
        ("gpfm", {"file": "other.pth"}, "has no other.pth"),
        ("gpfm", {"name": "mine"}, "has no config.json"),
        ("gpfm", {"architecture": "vit_larg_patch14_dinov2"}, "Did you mean 'vit_large_patch14"),
        ("keep", {"ignore": "logit"}, "no place for: text.bias"),
        ("hibou-b", {"architecture": "Dinov2Model"}, "no place for: embeddings.register_tokens"),
        ("hibou-b", {"pooling": "model"}, "cannot take `pooling: model`"),
        ("uni", {"options": {"mlp_layer": "SwiGluPacked"}}, "Did you mean 'SwiGLUPacked'"),
        ("uni", {"without": "block"}, "Did you mean 'blocks'"),
    ],
)
def test_a_network_that_does_not_fit_says_why(tmp_path, name, changed, message):
    with pytest.raises(CoverslipError, match=message) as raised:
        Encoder(EncoderSettings(**stand_in(name, tmp_path)[0] | changed))
    assert "connection" not in str(raised.value)


def test_an_encoder_that_needs_other_code_points_to_importing_its_features(tmp_path):
    config = {"model_type": "own", "auto_map": {"AutoConfig": "own.Config", "AutoModel": "own.Net"}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    for name in ("MahmoodLab/CONCH", "conch_v15", "ctranspath", str(tmp_path)):
        with pytest.raises(CoverslipError, match=r"needs .* not run.*cohort\.features"):
            Encoder(EncoderSettings(name=name))
    assert not (tmp_path / "ran").exists()


def test_a_folder_named_after_a_preset_gets_a_warning(tmp_path, monkeypatch):
    said, folder = [], save_tiny(tmp_path / "vit_small_patch8_224.lunit_dino")
    monkeypatch.setattr(encoders.log, "warning", lambda text, *values: said.append(text % values))
    Encoder(EncoderSettings(name=str(folder)))
    assert "If it holds lunit-s8" in said[0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{name: a, mean: [123, 116, 103]}", "mean.0: .*less than or equal to 1"),
        ("{name: a, file: w.pth}", "give architecture"),
        ("{name: uni, file: ../w.pth}", "within the repository"),
        ("{architecture: resnet18}", "give the encoder a name"),
        ("{name: uni, options: {trust_remote_code: true}}", "sets this option itself"),
        ("{name: keep, pooling: mean}", "follows the class token"),
        ("{name: keep, ignore: '('}", "not a regular expression"),
        ("{name: uni, license: MIT}", "Did you mean 'licence'"),
    ],
)
def test_a_studys_preset_is_validated(text, message):
    with pytest.raises(CoverslipError, match=message):
        EncoderSettings.parse(parse_yaml(text.encode(), "s"), "s")
