import numpy as np
import pytest
import requests
import timm
import torch

from coverslip.core.errors import CoverslipError
from coverslip.features import encoder as encoders
from coverslip.features.encoder import Encoder
from coverslip.features.presets import PRESETS
from coverslip.features.recipe import EncoderSettings
from coverslip.nets.pretrained import fetching
from support.networks import save_tiny
from support.slides import scene

IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
H_OPTIMUS = (0.707223, 0.578729, 0.703617), (0.211883, 0.230117, 0.177517)
SMALL_VIT = {"embed_dim": 24, "depth": 1, "num_heads": 2, "num_classes": 0}


def tiles(side, count=6):
    return np.array([scene()[200 + 20 * i :, 200:][:side, :side] for i in range(count)])


def cosines(first, second):
    return torch.cosine_similarity(
        torch.tensor(np.array(first)), torch.tensor(np.array(second))
    ).numpy()


def stand_in(name, folder):
    """A small network of a preset's kind, in a weights folder."""
    if name.startswith("phikon"):
        import transformers

        config = transformers.ViTConfig(
            hidden_size=24, num_hidden_layers=1, num_attention_heads=2, intermediate_size=8
        )
        transformers.ViTModel(config, add_pooling_layer=False).save_pretrained(folder)
        return folder
    shape = SMALL_VIT | ({"reg_tokens": 4, "global_pool": ""} if name == "virchow2" else {})
    return save_tiny(folder, 0, "vit_tiny_patch16_224", shape, **shape, **PRESETS[name].options)


@pytest.mark.parametrize("name", [name for name in PRESETS if name != "resnet50-trunc"])
def test_presets_normalise_and_pool_as_their_publishers_say(tmp_path, name):
    encoder = Encoder(EncoderSettings(name=name, weights=str(stand_in(name, tmp_path))))
    mean, std = H_OPTIMUS if name.startswith("h-optimus") else IMAGENET
    normalise, pooled = encoder.network
    fed = normalise(torch.full((1, 224, 224, 3), 200, dtype=torch.uint8))
    assert fed[0, :, 0, 0].numpy() == pytest.approx((200 / 255 - np.array(mean)) / std, abs=1e-5)
    x = normalise(torch.tensor(tiles(224, 1)))
    with torch.no_grad():
        tokens = (
            pooled.backbone(x).last_hidden_state
            if "phikon" in name
            else pooled.backbone.forward_features(x)
        )
    wanted = (
        torch.cat([tokens[:, 0], tokens[:, 5:].mean(1)], 1) if name == "virchow2" else tokens[:, 0]
    )
    assert np.array(list(encoder.encode(tiles(224, 1)))) == pytest.approx(wanted.numpy(), abs=1e-4)


def test_the_default_encoder_is_resnet50_to_its_third_stage():
    reference = timm.create_model(
        "resnet50.tv_in1k", pretrained=True, features_only=True, out_indices=[3]
    ).eval()
    x = (
        torch.tensor(tiles(224)).permute(0, 3, 1, 2) / 255
        - torch.tensor(IMAGENET[0])[:, None, None]
    ) / torch.tensor(IMAGENET[1])[:, None, None]
    with torch.no_grad():
        wanted = reference(x)[0].mean((2, 3)).numpy()
    assert wanted.shape == (6, 1024)
    assert cosines(list(Encoder(EncoderSettings()).encode(tiles(224))), wanted).min() >= 0.9999
    int8 = cosines(list(Encoder(EncoderSettings(precision="int8")).encode(tiles(224))), wanted)
    assert 0.995 <= np.median(int8) < 0.999999


def test_an_encoder_is_known_by_its_weights(tmp_path):
    hashes = [
        Encoder(EncoderSettings(name=str(save_tiny(tmp_path / name, seed)))).recipe.weights_hash
        for name, seed in (("a", 0), ("b", 0), ("c", 1))
    ]
    assert hashes[0] == hashes[1] != hashes[2]


def test_a_pickle_in_a_weights_folder_is_not_run(tmp_path):
    class Trap:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    (save_tiny(tmp_path / "w") / "model.safetensors").unlink()
    torch.save({"x": Trap()}, tmp_path / "w" / "pytorch_model.bin")
    with pytest.raises(CoverslipError, match="Cannot load"):
        Encoder(EncoderSettings(name=str(tmp_path / "w")))
    assert not (tmp_path / "ran").exists()


def test_gated_weights_say_how_to_get_access():
    response = requests.Response()
    response.status_code = 403
    with (
        pytest.raises(CoverslipError, match=r"huggingface\.co/MahmoodLab/UNI.*HF_TOKEN"),
        fetching("MahmoodLab/UNI"),
    ):
        raise requests.HTTPError(response=response)


def test_a_misspelt_encoder_gets_a_suggestion():
    with pytest.raises(CoverslipError, match="Did you mean 'resnet50-trunc'"):
        encoders.Encoder(EncoderSettings(name="resnet50_trunc"))
