"""A model's recipe in words, for its report and its card."""

from coverslip.core.settings import flattened
from coverslip.training.saved_model import SavedModel


def describe_recipe(model: SavedModel) -> dict[str, str]:
    """Give a line each on the method, its input and the final model's settings."""
    manifest, recipe = model.manifest, model.recipe
    lines = {"Method": manifest.method}
    if recipe:
        tiling = recipe.tiling
        colour = ", converted to sRGB" if tiling.icc else ""
        colour += f", {tiling.stain} normalisation" if tiling.stain else ""
        lines["Tiles"] = f"{tiling.tile_px} pixels at {tiling.mpp:g} µm{colour}"
    elif manifest.reads == ("omics",):
        lines["Features"] = "omics alone"
    else:
        origin = ", ".join(f"{word} {value}" for word, value in manifest.bag_origin.items())
        lines["Features"] = "; ".join(filter(None, ["made by another tool", origin]))
    if encoder := recipe and recipe.encoder:
        crop = f", cropped from {encoder.read_px}" if encoder.crop else ""
        lines["Encoder"] = (
            f"{encoder.name}, {encoder.precision}, {encoder.input_px} pixels in{crop},"
            f" weights {encoder.weights_hash[:12]}"
        )
        lines["Encoder licence"] = (
            f"{encoder.licence}. Its terms may extend to this model; check them with the publisher"
            if encoder.licence
            else "not recorded; check it with the publisher"
        )
    lines |= {f"Reused as {part}": name for part, name in manifest.reused.items()}
    lines["Settings"] = ", ".join(
        f"{key} {value:.3g}" if isinstance(value, float) else f"{key} {value}"
        for key, value in flattened(model.used_settings()).items()
    )
    return lines
