"""Peak memory of `coverslip embed` on a slide of 100,000 by 100,000 pixels."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from common import arguments, verdict, write_mosaic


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
            command = [
                Path(sys.executable).with_name("coverslip"),
                "embed",
                path,
                "--out",
                Path(folder, "out"),
            ]
            start = time.perf_counter()
            _, status, usage = os.wait4(subprocess.Popen(command, stderr=subprocess.DEVNULL).pid, 0)
            if status:
                sys.exit("coverslip embed failed")
        verdict(
            f"GB {name}, in {time.perf_counter() - start:.0f} s",
            usage.ru_maxrss / 1e6,
            2,
            at_most=True,
        )


if __name__ == "__main__":
    main()
