"""Running a detector over windows, and over a slide with each cell counted once."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import pandas as pd
import shapely
from scipy.special import expit, logit

from coverslip.contract.parts import Part
from coverslip.contract.patch_set import PatchSet
from coverslip.contract.slide_input import SlideInput
from coverslip.methods.cell_detection.windows import BOX, CLASS, MARGIN_PX, XY, in_core, valid_mask
from coverslip.nets import detector
from coverslip.nets.runtime import Runtime
from coverslip.nets.training import from_arrays
from coverslip.slides.shapes import blocks_over, shape_table, squares
from coverslip.stats.matching import non_max_suppression

CONFIDENCE = 5  # the column that detections have beyond those of marked cells
WindowOutput = tuple[np.ndarray, np.ndarray]  # a window's cells, and its embedding if it has one
_CORE_PX = 512
_FEWEST_TO_EMBED, _MOST_EMBEDDED = 5, 1000


def cell_shapes(cells: np.ndarray, classes: Sequence[str]) -> pd.DataFrame:
    """Convert cells to boxes, or to points if the detector learnt no sizes."""
    xy, half = cells[:, XY].astype(float), cells[:, BOX] / 2
    shapes = shapely.box(*(xy - half).T, *(xy + half).T) if half.any() else shapely.points(xy)
    labels = pd.Categorical.from_codes(cells[:, CLASS].astype(int), list(classes))
    return shape_table(shapes, "", confidence=cells[:, CONFIDENCE].round(3)).assign(label=labels)


@dataclass(frozen=True)
class Detections:
    """A slide's cells in level-0 pixels, embeddings of some windows, and each window's output."""

    cells: np.ndarray
    embeddings: np.ndarray
    windows: Mapping[tuple[float, float], WindowOutput]


class CellFinder:
    """A fitted detector. `confidence` overrides the one that was chosen in training."""

    def __init__(self, part: Part, confidence: float | None = None) -> None:
        self.info, self.confidence = part.info, confidence or part.info["confidence"]
        self.network = detector.Detector(part.info["architecture"], False, part.info)
        from_arrays(self.network, part.arrays)
        self._runtimes: dict[int, Runtime] = {}

    def decode(self, output: np.ndarray) -> np.ndarray:
        """Decode one window's output into cells, in its pixels, with non-maximum suppression."""
        heat = output[detector.OBJECT]
        y, x = np.nonzero((heat >= cv2.dilate(heat, None)) & (heat >= logit(self.confidence)))
        at = output[:, y, x].T
        xy = (np.column_stack([x, y]) + 0.5 + at[:, detector.OFFSET].clip(-1, 1)) * detector.STRIDE
        box = np.exp(at[:, detector.SIZE].clip(max=5)) * detector.STRIDE * self.info["sized"]
        kind, confidence = at[:, detector.CLASSES].argmax(axis=1), expit(at[:, detector.OBJECT])
        cells = np.column_stack([xy, box, kind, confidence])
        return cells[non_max_suppression(xy, confidence, self.info["nearest_px"])]

    def _run(self, windows: Iterable[np.ndarray], side: int) -> Iterator[WindowOutput]:
        if side not in self._runtimes:
            self._runtimes[side] = Runtime(self.network, np.zeros((side, side, 3), np.uint8))
        for output, features in self._runtimes[side].stream(windows):
            cells = self.decode(output)
            x, y = (cells[in_core(cells[:, XY], side), XY] // detector.STRIDES[-1]).astype(int).T
            # Features are taken at cells, so that glass and a window's size do not move them.
            enough = len(x) >= _FEWEST_TO_EMBED
            embedding = features[:, y, x].mean(axis=1)[None] if enough else features[:, 0, :0].T
            yield cells, embedding

    def in_windows(
        self, windows: PatchSet, rows: Sequence[int] | np.ndarray
    ) -> Iterator[WindowOutput]:
        """Detect cells in the annotated part of each stored window, in the window's pixels."""
        side = len(windows[0]) if len(rows) else _CORE_PX
        for row, (cells, embedding) in zip(
            rows, self._run((windows[r] for r in rows), side), strict=True
        ):
            x, y = cells[:, XY].astype(int).clip(0, side - 1).T
            yield cells[valid_mask(windows, row)[y, x] > 0], embedding

    def _stitch(
        self, found: Iterable[tuple[np.ndarray, WindowOutput]], side: int, every: int
    ) -> WindowOutput:
        """Merge the detections of windows, given as (origin, output), into one set of cells.

        Two windows may place one cell on either side of their seam. So each keeps a little more
        than its core, and near the seams the weaker of two close cells is dropped.
        """
        reach, inner, outer, embeddings = self.info["nearest_px"], [], [], []
        for index, (origin, (cells, embedding)) in enumerate(found):
            deep, kept = (in_core(cells[:, XY], side, slack) for slack in (-1.5 * reach, reach / 2))
            placed = cells + np.r_[origin, np.zeros(4)]
            inner.append(placed[deep])
            outer.append(placed[kept & ~deep])
            embeddings += list(embedding) if index % every == 0 else []
        seams = np.vstack([np.empty((0, 6)), *outer])
        seams = seams[non_max_suppression(seams[:, XY], seams[:, CONFIDENCE], reach)]
        return np.vstack([seams, *inner]), np.array(embeddings)

    def on_slide(
        self,
        slide: SlideInput,
        corners: np.ndarray,
        size0: float,
        region: shapely.Geometry | None = None,
        earlier: Detections | None = None,
    ) -> Detections:
        """Detect cells in the windows, of one grid over the slide, that cover some of its squares.

        With a `region`, give just those of the same cells that lie in it. No window of an
        `earlier` result is run again.
        """
        scale, side = self.info["mpp"] / slide.plan.slide_mpp, _CORE_PX + 2 * MARGIN_PX
        cores = blocks_over(corners, size0, slide.plan.bounds[:2], _CORE_PX * scale)
        origins = np.rint(cores - MARGIN_PX * scale)
        if region is not None:
            origins = origins[shapely.intersects(region, squares(origins, side * scale))]
        wanted = [(x, y) for x, y in origins.tolist()]
        windows = dict(earlier.windows if earlier else {})
        new = [origin for origin in wanted if origin not in windows]
        tiles = slide.iter_tiles(np.array(new).reshape(-1, 2), round(side * scale), side)
        windows |= {new[tiles.kept[k]]: output for k, output in enumerate(self._run(tiles, side))}
        found = (
            (np.array(origin) / scale, windows[origin]) for origin in wanted if origin in windows
        )
        cells, embeddings = self._stitch(found, side, len(origins) // _MOST_EMBEDDED + 1)
        cells[:, :4] *= scale
        x, y, width, height = slide.plan.bounds
        inside = ((cells[:, XY] >= (x, y)) & (cells[:, XY] < (x + width, y + height))).all(axis=1)
        inside &= ~slide.plan.is_left_out(cells[:, XY])
        if region is not None:
            inside &= shapely.intersects_xy(region, *cells[:, XY].T)
        return Detections(cells[inside], embeddings, windows)

    def reference_embeddings(self, windows: PatchSet) -> tuple[np.ndarray, np.ndarray]:
        """Embed a sample of training windows, and give the patient of each."""
        rows = np.unique(np.linspace(0, len(windows) - 1, min(len(windows), 300)).astype(int))
        found = zip(rows, self.in_windows(windows, rows), strict=True)
        pairs = [(vector, windows.patients[row]) for row, (_, own) in found for vector in own]
        return np.array([vector for vector, _ in pairs]), np.array([owner for _, owner in pairs])
