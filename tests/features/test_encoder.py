import numpy as np
import pytest
import requests
import timm
import torch
from huggingface_hub.errors import LocalEntryNotFoundError

from coverslip.core.errors import CoverslipError
from coverslip.features import encoder as encoders
from coverslip.features.encoder import Encoder
from coverslip.features.recipe import EncoderSettings
from coverslip.nets.pretrained import fetching
from support.networks import save_tiny
from support.slides import scene

IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def tiles(side, count=6):
    return np.array([scene()[200 + 20 * i :, 200:][:side, :side] for i in range(count)])


def cosines(first, second):
    return torch.cosine_similarity(
        torch.tensor(np.array(first)), torch.tensor(np.array(second))
    ).numpy()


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


def test_only_a_failed_download_blames_the_connection():
    response = requests.Response()
    response.status_code = 404
    for error, advice in {
        LocalEntryNotFoundError("offline"): "Check the connection",
        requests.HTTPError(response=response): "Check the name",
        EOFError(): "Check that the files are whole",
    }.items():
        with pytest.raises(CoverslipError, match=advice), fetching("a/b"):
            raise error


def test_a_misspelt_encoder_gets_a_suggestion():
    with pytest.raises(CoverslipError, match="Did you mean 'resnet50-trunc'"):
        encoders.Encoder(EncoderSettings(name="resnet50_trunc"))
