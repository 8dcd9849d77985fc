import numpy as np
import pytest
from sklearn.decomposition import DictionaryLearning

from coverslip.demo import tissue
from coverslip.demo.canvas import Stain
from coverslip.features.recipe import Recipe, mismatch
from coverslip.slides import stains
from coverslip.slides.reading import TileStream
from coverslip.slides.settings import Tiling
from coverslip.slides.source import SlideError
from coverslip.slides.tiling import TilePlan, plan_tiles
from support.slides import slide_of
from support.studies import dots

H_AND_E = ["vahadane", "macenko", "reinhard"]


def stained(*strengths):
    return tissue.render(tissue.lay_out(np.random.default_rng(0), 2), 2.0, Stain(*strengths, 255))


@pytest.mark.parametrize("method", H_AND_E)
def test_two_laboratories_come_out_alike_and_white_stays_white(method):
    first, second = stained(1.3, 0.7), stained(0.75, 1.3)
    matrices = [stains.fit_normaliser(image, method) for image in (first, second)]
    after = [
        stains.normalise(*pair).astype(int) for pair in zip((first, second), matrices, strict=True)
    ]
    assert np.abs(after[0] - after[1]).mean() < 0.6 * np.abs(first.astype(int) - second).mean()
    assert stains.normalise(np.full((8, 8, 3), 255, "u1"), matrices[0]).min() == 255
    one_stain = np.full((8, 8, 3), 255 * np.exp(-0.5 * stains.HAEMATOXYLIN), "u1")
    assert 30 < stains.normalise(one_stain, matrices[0]).mean() < 240


def test_sparse_separation_agrees_with_dictionary_learning():
    rng, truth = np.random.default_rng(0), np.array([stains.HAEMATOXYLIN, stains.EOSIN])
    density = (rng.exponential(0.7, (600, 2)) * (rng.random((600, 2)) < 0.6)) @ truth + rng.normal(
        0, 0.01, (600, 3)
    )
    density = density[density.mean(axis=1) > 0.15]
    theirs = (
        DictionaryLearning(
            2,
            alpha=0.1,
            positive_code=True,
            positive_dict=True,
            fit_algorithm="cd",
            dict_init=truth.copy(),
            code_init=np.ones((len(density), 2)),
            max_iter=60,
            random_state=0,
        )
        .fit(density)
        .components_
    )
    for ours, other, real in zip(stains.vahadane(density), theirs, truth, strict=True):
        assert stains.angle_between(ours, other) < 1
        assert stains.angle_between(ours, real) < 6


@pytest.mark.parametrize("method", H_AND_E)
def test_ihc_is_refused_by_name(method):
    with pytest.raises(SlideError, match=r"made up: .*as IHC does"):
        plan_tiles(slide_of(dots(0, 1)[0], 1.0), Tiling(mpp=1, tile_px=64, stain=method))


def test_normalising_the_counterstain_leaves_dab_alone():
    blue = (255 * np.exp(-np.linspace(0.3, 0.7, 900)[:, None] * [0.7, 0.6, 0.38])).astype("u1")
    matrix = stains.fit_normaliser(blue[None], "haematoxylin")
    assert matrix @ stains.DAB == pytest.approx(stains.DAB)
    assert stains.angle_between(matrix @ [0.7, 0.6, 0.38], stains.HAEMATOXYLIN) < 1


def test_a_slide_is_fitted_once_and_the_fit_is_part_of_the_recipe(tmp_path):
    slide, plain = slide_of(stained(1.3, 0.7), 2.0), Tiling(mpp=2, tile_px=64)
    tiling = plain.model_copy(update={"stain": "macenko"})
    plan_tiles(slide, tiling).save(tmp_path / "plan.npz")
    plan = TilePlan.load(tmp_path / "plan.npz")
    raw = TileStream(slide, plan_tiles(slide, plain), plain, 64)
    for before, after in zip(raw, TileStream(slide, plan, tiling, 64), strict=True):
        assert (stains.normalise(before, plan.normaliser) == after).all()
    assert mismatch(Recipe(tiling=plain), Recipe(tiling=tiling)) == "stain is macenko, not None"


def test_random_staining_changes_every_colour_a_little():
    image = stained(1, 1)
    change = np.abs(
        stains.remix(image, stains.random_staining(np.random.default_rng(0), 0.2)).astype(int)
        - image
    )
    assert 0.5 < change.mean(axis=(0, 1)).min() <= change.mean(axis=(0, 1)).max() < 15
