"""Peak memory of `coverslip embed` on a slide of 100,000 by 100,000 pixels."""

import tempfile
from pathlib import Path

from common import arguments, peak_gb, verdict, write_mosaic


def main() -> None:
    given = arguments(__doc__)
    for name, downsamples in (("with a pyramid", (1, 4, 16, 64)), ("without one", (1,))):
        with tempfile.TemporaryDirectory() as folder:
            # A band of tissue across the whole width, which is what the reader must hold.
            path = write_mosaic(
                given.data,
                Path(folder, "giant.svs"),
                100_000,
                0.25,
                downsamples,
                lambda x, y: 0.45 < y < 0.53,
            )
            peak = peak_gb("coverslip", "embed", path, "--out", "out", cwd=Path(folder))
        verdict(f"GB {name}", peak, 2, at_most=True)


if __name__ == "__main__":
    main()
