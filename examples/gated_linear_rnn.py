"""Trains a small gated linear RNN to predict the next byte of a text file, under `torch.compile`.

python examples/gated_linear_rnn.py [FILE] [STEPS] [BACKEND]

With no file it learns its own source. BACKEND is that of `torch.compile`.
"""

import sys
from pathlib import Path

import torch
from torch import nn
from tqdm import trange

import pydpl as dpl

WIDTH, LAYERS, BATCH, LENGTH = 64, 2, 8, 128


def one_after_another(first, second):
    """A step is the map h -> a * h + b. Two make another, so this is associative."""
    return first[0] * second[0], first[1] * second[0] + second[1]


class GatedLayer(nn.Module):
    """h[t] = keep[t] * h[t - 1] + (1 - keep[t]) * new[t], where `keep` and `new` depend only on the input at t."""

    def __init__(self):
        super().__init__()
        self.norm, self.gates, self.mix = nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
        self.start = nn.Parameter(torch.zeros(WIDTH))

    def forward(self, x):
        keep, new, shown = self.gates(self.norm(x)).chunk(3, dim=-1)
        keep = keep.sigmoid()
        init = 1.0, self.start.expand(len(x), WIDTH)
        _, h = dpl.inclusive_scan(dpl.auto, (keep, (1 - keep) * new), one_after_another, axis=1, init=init)
        return x + self.mix(h * nn.functional.silu(shown))


def train(text, steps, backend):
    """Return the loss at each step, in nats for each byte."""
    torch.manual_seed(0)
    model = nn.Sequential(nn.Embedding(256, WIDTH), *(GatedLayer() for _ in range(LAYERS)), nn.Linear(WIDTH, 256))
    optimiser, losses = torch.optim.AdamW(model.to(text.device).parameters(), lr=0.01), []

    @torch.compile(fullgraph=True, backend=backend)
    def loss_of(batch):
        return nn.functional.cross_entropy(model(batch[:, :-1]).flatten(0, 1), batch[:, 1:].flatten())

    windows = text.unfold(0, min(LENGTH + 1, len(text)), 1)
    for _ in (progress := trange(steps, unit="step")):
        loss = loss_of(windows[torch.randint(len(windows), (BATCH,))].long())
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        losses.append(loss.item())
        progress.set_postfix(loss=f"{losses[-1]:.2f}", refresh=False)
    return losses


def main(path=__file__, steps=300, backend="inductor"):
    data, device = bytearray(Path(path).read_bytes()), "cuda" if torch.cuda.is_available() else "cpu"
    if len(data) < 2 or int(steps) < 2:
        raise SystemExit("Training needs at least two bytes of text, and two steps.")

    losses = train(torch.frombuffer(data, dtype=torch.uint8).to(device), int(steps), backend)

    if not losses[-1] < losses[0]:
        raise SystemExit("The loss did not fall.")
    print(f"In {len(losses)} steps on {device} the loss fell from {losses[0]:.2f} to {losses[-1]:.2f} nats a byte.")


if __name__ == "__main__":
    main(*sys.argv[1:])
