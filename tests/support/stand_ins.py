"""Small networks with the layers, and in the files, of each published encoder.

They are built from the publishers' recipes, and never from Coverslip's presets.
"""

import json

import timm
import torch
from safetensors.torch import save_file
from torch import nn

from support.networks import save_tiny

SMALL = {"embed_dim": 24, "depth": 1, "num_heads": 2}
SWIGLU = {"mlp_layer": timm.layers.SwiGLUPacked, "act_layer": nn.SiLU}
SCALED = {"init_values": 1e-5}
UNI2 = {"patch_size": 14, "mlp_ratio": 2.66667 * 2, "no_embed_class": True, "reg_tokens": 8}
DINO = {"img_size": 224, **SCALED}

# A timm architecture, the arguments that its config.json holds, and those that it lacks.
TIMM = {
    "openmidnight-1.1": ("vit_giant_patch14_reg4_dinov2", DINO, {}),
    "h-optimus-0": ("vit_giant_patch14_reg4_dinov2", {"img_size": 224}, SCALED),
    "h-optimus-1": ("vit_giant_patch14_reg4_dinov2", {"img_size": 224}, SCALED),
    "h0-mini": ("vit_base_patch14_reg4_dinov2", DINO | {"global_pool": ""}, SWIGLU),
    "uni": ("vit_large_patch16_224", {}, SCALED),
    "uni2-h": ("vit_giant_patch14_224", {}, UNI2 | SWIGLU | SCALED),
    "virchow": ("vit_huge_patch14_224", SCALED | {"global_pool": ""}, SWIGLU),
    "virchow2": ("vit_huge_patch14_224", SCALED | {"global_pool": "", "reg_tokens": 4}, SWIGLU),
    "gigapath": ("vit_giant_patch14_dinov2", DINO | {"patch_size": 16}, {}),
    "mstar": ("vit_large_patch16_224", {}, SCALED),
    "lunit-s8": ("vit_small_patch8_224", {}, {}),
    "lunit-s16": ("vit_small_patch16_224", {}, {}),
    "kaiko-s8": ("vit_small_patch8_224", {}, {}),
    "kaiko-s16": ("vit_small_patch16_224", {}, {}),
    "kaiko-b8": ("vit_base_patch8_224", {}, {}),
    "kaiko-b16": ("vit_base_patch16_224", {}, {}),
    "kaiko-l14": ("vit_large_patch14_reg4_dinov2", {"dynamic_img_size": True}, {}),
}
# A Transformers class, and its configuration.
TRANSFORMERS = {
    "midnight": ("Dinov2", {"use_swiglu_ffn": True, "image_size": 518}),
    "midnight-spectra": ("Dinov2", {"use_swiglu_ffn": True, "image_size": 518}),
    "hibou-b": ("Dinov2WithRegisters", {"use_swiglu_ffn": True, "patch_size": 14}),
    "hibou-l": ("Dinov2WithRegisters", {"use_swiglu_ffn": True, "patch_size": 14}),
    "phikon": ("ViT", {"intermediate_size": 8}),
    "phikon-v2": ("Dinov2", {"patch_size": 16}),
}


def _scrambled(network):
    """Give every weight a value that matters: layer scales and registers start near 0."""
    torch.manual_seed(0)
    for name, value in network.named_parameters():
        nn.init.normal_(value, std=0.03 if "patch_embed" in name else 0.5)
    return network.eval()


def _vit(architecture, **options):
    return _scrambled(timm.create_model(architecture, num_classes=0, **SMALL, **options))


def _two_layers(middle, last):
    return nn.Sequential(nn.Linear(24, middle), nn.GELU(), nn.Linear(middle, last))


def _timm(name, folder):
    architecture, saved, lacking = TIMM[name]
    save_tiny(folder, 0, architecture, SMALL | saved, num_classes=0, **SMALL, **saved, **lacking)
    network = _vit(architecture, **saved, **lacking)
    save_file(network.state_dict(), folder / "model.safetensors")
    return network.forward_features


def _transformers(name, folder):
    import transformers

    kind, options = TRANSFORMERS[name]
    shape = {"hidden_size": 24, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = getattr(transformers, f"{kind}Config")(**shape, **options)
    network = _scrambled(getattr(transformers, f"{kind}Model")(config))
    network.save_pretrained(folder)
    if name.startswith("hibou"):
        remote = {"model_type": "dinov2", "auto_map": {"AutoModel": "modeling_dinov2.Model"}}
        config = json.loads((folder / "config.json").read_text())
        (folder / "config.json").write_text(json.dumps(config | remote))
    return lambda x: network(x).last_hidden_state


def _flash(_, folder):
    network = _vit("vit_small_patch16_224", mlp_ratio=2048 / 384, **SWIGLU, **SCALED)
    torch.save(network.state_dict(), folder / "pytorch_model.bin")
    (folder / "config.json").write_text('{"architecture": "gigapath_tile_enc_dinov2s"}')
    return network.forward_features


def _gpfm(_, folder):
    network = _vit("vit_large_patch14_dinov2", **DINO)
    torch.save(network.state_dict(), folder / "GPFM.pth")
    return network.forward_features


def _keep(_, folder):
    parts = {"visual": _vit("vit_large_patch16_224", **SCALED), "visual_head": _two_layers(16, 16)}
    whole = nn.ModuleDict(parts | {"text": nn.Linear(2, 2)})
    weights = {key.replace(".gamma", ".weight"): v for key, v in whole.state_dict().items()}
    save_file(weights | {"logit_scale": torch.ones(())}, folder / "model.safetensors")

    def tokens(x):
        projected = whole.visual_head(whole.visual(x))
        return (projected / projected.norm(dim=1, keepdim=True))[:, None]

    return tokens


def _mettle(_, folder):
    head = nn.ModuleDict({"mix": _two_layers(5, 3), "shift": _two_layers(5, 24)})
    head.P, head.Q = (nn.Parameter(torch.randn(3, 24, 2)) for _ in range(2))
    whole = nn.ModuleDict({"backbone": _vit("vit_giant_patch14_reg4_dinov2", **DINO), "head": head})
    save_file(whole.state_dict(), folder / "model.safetensors")

    def tokens(x):
        found = whole.backbone.forward_features(x)
        first = found[:, 0]
        maps = [head.mix(first)[:, [k]] * (first @ head.P[k] @ head.Q[k].T) for k in range(3)]
        return torch.cat([(first + head.shift(first) + sum(maps))[:, None], found[:, 1:]], 1)

    return tokens


def stand_in(name, folder):
    """Write a weights folder. Returns the encoder's settings, and a function that gives tokens."""
    folder.mkdir(parents=True, exist_ok=True)
    own = {"gigapath-flash": _flash, "gpfm": _gpfm, "keep": _keep, "mettle": _mettle}
    tokens = own.get(name, _timm if name in TIMM else _transformers)(name, folder)
    shrunk = {"options": SMALL} if name in (*own, "uni2-h") else {}
    return {"name": name, "weights": str(folder), **shrunk}, tokens
