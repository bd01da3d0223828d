"""Draw one picture encrypted with ECB and with CTR, to show what ECB leaks.

    python examples/ecb_picture.py [PICTURE] [-o ecb_picture.png]

ECB turns equal 16-byte blocks into equal blocks, so every area of flat colour keeps its outline.
It needs modulon's plot extra.
"""

import argparse
import secrets

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.patches import Arc, Circle, Rectangle
from PIL import Image

from modulon import aes


def padlock():
    """A picture of flat colours, as RGBA bytes."""
    figure = Figure((4, 4), dpi=128, facecolor="#dceefb")
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, 1), ylim=(0, 1), facecolor="none")
    axes.set_axis_off()
    axes.add_patch(Arc((0.5, 0.6), 0.36, 0.56, theta2=180, linewidth=24, color="#52606d"))
    axes.add_patch(Rectangle((0.22, 0.24), 0.56, 0.38, color="#f0b429"))
    axes.add_patch(Circle((0.5, 0.47), 0.06, color="#102a43"))
    axes.add_patch(Rectangle((0.475, 0.32), 0.05, 0.14, color="#102a43"))
    axes.text(0.5, 0.06, "SECRET", size=46, weight="bold", ha="center", color="#ba2525")
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return np.array(canvas.buffer_rgba())


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("picture", nargs="?", help="by default, a drawing of a padlock")
    parser.add_argument("-o", "--output", default="ecb_picture.png")
    arguments = parser.parse_args()

    pixels = (
        np.array(Image.open(arguments.picture).convert("RGBA")) if arguments.picture else padlock()
    )
    pixels = np.pad(pixels, [(0, 0), (0, -pixels.shape[1] % 4), (0, 0)], "edge")  # 4 to a block
    key = secrets.token_bytes(16)
    panels = {
        "plaintext": pixels,
        "ECB": aes.ECB(key).encrypt(pixels),
        "CTR": aes.CTR(key).encrypt(pixels, secrets.token_bytes(16)),
    }

    figure = Figure((9, 3.4), layout="constrained")
    for axes, (name, picture) in zip(figure.subplots(1, 3), panels.items(), strict=True):
        distinct = len(np.unique(picture.reshape(-1, 16), axis=0))
        print(f"{name}: {distinct} distinct blocks of {picture.size // 16}")
        axes.imshow(picture[..., :3], interpolation="nearest")
        axes.set_title(f"{name}: {distinct:,} distinct blocks", size=11)
        axes.set_axis_off()
    figure.savefig(arguments.output, dpi=80)


if __name__ == "__main__":
    main()
