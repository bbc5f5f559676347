"""The generator and critic of `cgan-paper`, in torch."""

import torch
from torch import Tensor, nn
from torch.nn.functional import leaky_relu

from pulsecheck_core.simulators.cgan.paper.orders import FEATURE_COUNT, NOISE_SIZE, OUTPUT_COUNT
from pulsecheck_core.simulators.cgan.paper.sampler import CHANNELS, LEAK, LENGTH, UNITS

_CRITIC_WIDTH = 64


class Generator(nn.Module):
    """An LSTM encodes the last 50 orders. Its output joins 50 normal draws, and passes through convolutions."""

    def __init__(self) -> None:
        super().__init__()
        self.lstm = nn.LSTM(FEATURE_COUNT, UNITS, batch_first=True)
        self.projection = nn.Linear(UNITS + NOISE_SIZE, CHANNELS * LENGTH)
        self.first_convolution, self.second_convolution = (
            nn.Conv1d(CHANNELS, CHANNELS, 3, padding=1) for _ in range(2)
        )
        self.output = nn.Linear(CHANNELS * LENGTH, OUTPUT_COUNT)

    def forward(self, window: Tensor, noise: Tensor) -> Tensor:
        joined = torch.cat([self.lstm(window)[0][:, -1], noise], 1)
        signal = leaky_relu(self.projection(joined), LEAK).view(-1, CHANNELS, LENGTH)
        signal = leaky_relu(self.second_convolution(leaky_relu(self.first_convolution(signal), LEAK)), LEAK)
        return torch.tanh(self.output(signal.flatten(1)))


class Critic(nn.Module):
    """Scores an order, given the encoded last 50.

    The order enters after the encoder, so the gradient penalty never differentiates twice through an LSTM, which cuDNN
    cannot do.
    """

    def __init__(self) -> None:
        super().__init__()
        width = _CRITIC_WIDTH
        self.lstm, self.encoding = nn.LSTM(FEATURE_COUNT, UNITS, batch_first=True), nn.Linear(UNITS, width)
        self.event = nn.Linear(OUTPUT_COUNT, width)
        self.head = nn.Sequential(nn.LeakyReLU(0.2), nn.Linear(width, width), nn.LeakyReLU(0.2), nn.Linear(width, 1))

    def encode_window(self, window: Tensor) -> Tensor:
        """Return the market state of each `window` of orders."""
        market: Tensor = self.encoding(self.lstm(window)[0][:, -1])
        return market

    def forward(self, market: Tensor, order: Tensor) -> Tensor:
        scores: Tensor = self.head(market + self.event(order))
        return scores
