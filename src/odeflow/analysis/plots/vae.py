"""Pictures of a VAE: reconstructions, samples and interpolations."""

import torch
from matplotlib.figure import Figure
from torch import Tensor

from odeflow.analysis.plots.canvas import canvas
from odeflow.data.images.files import tile, to_picture
from odeflow.models.vae import VAE

ACROSS = 12
BANDS = 3


@torch.no_grad()
def vae_figures(model: VAE, images: Tensor) -> dict[str, Figure]:
    images = images[torch.randperm(len(images))[: ACROSS * BANDS]]
    across = min(ACROSS, len(images))
    images = images[: len(images) // across * across]
    z = model.encode(images)
    both = torch.stack(
        [part.unflatten(0, (-1, across)) for part in (images, model.reconstruct(images))], 1
    )
    starts, ends = z[: 2 * BANDS, None], z.flip(0)[: 2 * BANDS, None]
    between = torch.lerp(starts, ends, torch.linspace(0, 1, ACROSS).to(z)[:, None]).flatten(0, 1)
    return {
        "reconstructions": _sheet(both.flatten(0, 2), across, "Images above their reconstructions"),
        "samples": _sheet(model.sample(2 * BANDS * ACROSS), ACROSS, "Samples (decoder means)"),
        "interpolations": _sheet(
            model.decode(between), ACROSS, "Between two images' latent points"
        ),
    }


def _sheet(images: Tensor, across: int, title: str) -> Figure:
    picture = to_picture(tile(images.numpy(), across))
    figure, (axes,) = canvas(1, 1, (8.0, min(10.0, 8.0 * picture.height / picture.width) + 0.4))
    axes.imshow(picture, cmap="gray", vmin=0, vmax=255, interpolation="nearest")
    axes.set_title(title)
    axes.axis("off")
    return figure
