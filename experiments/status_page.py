"""Remakes docs/status_page.png, the picture of the status page. It needs chromium on the PATH.

python experiments/status_page.py
"""

import os
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from PIL import Image

import jqsp_jax as jq

PICTURE = Path(__file__).parents[1] / "docs" / "status_page.png"
APIS = ["billing", "images", "search", "storage"]
FLAGS = """headless disable-gpu disable-quic no-first-run disable-background-networking disable-sync
    disable-component-update hide-scrollbars window-size=1240,1410"""


def main():
    log = jq.simulate_log()
    ids = log.data.services.ids
    among = pd.DataFrame({"service": ids, "api": [APIS[at % len(APIS)] for at in range(len(ids))]})
    with TemporaryDirectory() as temporary:
        folder = Path(temporary)
        model = jq.fit(log.data, "gp")
        page = jq.report(model, folder / "page.html", among=among, per="api", fallback_across="provider")
        flags = [*FLAGS.split(), f"user-data-dir={folder / 'profile'}", f"screenshot={folder / 'page.png'}"]
        if hasattr(os, "geteuid") and os.geteuid() == 0:
            flags.append("no-sandbox")
        command = ["chromium", *(f"--{flag}" for flag in flags), page.as_uri()]
        subprocess.run(command, check=True, capture_output=True)
        with Image.open(folder / "page.png") as picture:
            picture.convert("RGB").quantize(128, Image.Quantize.MAXCOVERAGE).save(PICTURE, optimize=True)


if __name__ == "__main__":
    main()
