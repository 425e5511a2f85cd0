"""The paper's CNN-BiLSTM for one scale. This plain forward pass defines the network.

The `nn.Module` attribute names are weight keys in stored bundles, and must not be renamed.
"""

import torch
from torch import Tensor, nn

from hls_models.core.series import CHANNEL_COUNT


class Conv1dBlock(nn.Module):
    """Length-preserving convolution, BatchNorm, ReLU."""

    def __init__(self, in_channels: int, out_channels: int, kernel_size: int) -> None:
        super().__init__()
        self.conv = nn.Conv1d(in_channels, out_channels, kernel_size, padding=kernel_size // 2)
        self.norm = nn.BatchNorm1d(out_channels)

    def forward(self, steps: Tensor) -> Tensor:
        return torch.relu(self.norm(self.conv(steps)))


class CnnBiLstm(nn.Module):
    """Maps windows of filtered SI samples, (batch, samples, 6), to class logits."""

    mean: Tensor
    std: Tensor

    def __init__(self, class_count: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(CHANNEL_COUNT))
        self.register_buffer("std", torch.ones(CHANNEL_COUNT))
        self.branches = nn.ModuleList(Conv1dBlock(CHANNEL_COUNT, 64, kernel_size) for kernel_size in (3, 7, 15))
        self.path = nn.ModuleList([Conv1dBlock(192, 256, 5), Conv1dBlock(256, 256, 3), Conv1dBlock(256, 128, 3)])
        self.lstm = nn.LSTM(192, 128, num_layers=2, batch_first=True, dropout=0.3, bidirectional=True)
        self.head = nn.Sequential(
            nn.Linear(128 + 256, 256),
            nn.ReLU(),
            nn.Dropout(0.4),
            nn.Linear(256, 128),
            nn.ReLU(),
            nn.Dropout(0.3),
            nn.Linear(128, class_count),
        )

    def standardize_samples(self, samples: Tensor) -> Tensor:
        """Standardize each channel of `samples`, (..., 6), with the training statistics."""
        return (samples - self.mean) / self.std

    def forward(self, windows: Tensor) -> Tensor:
        logits: Tensor = self.head(self.compute_embeddings(self.standardize_samples(windows)))
        return logits

    def compute_embeddings(self, standardized: Tensor) -> Tensor:
        """Map standardized windows, (batch, samples, 6), to the input of `head`, (batch, 384)."""
        signal = standardized.transpose(1, 2)
        concatenated = torch.cat([torch.max_pool1d(branch(signal), 2) for branch in self.branches], dim=1)
        block1, block2, block3 = self.path
        convolved = block3(torch.max_pool1d(block2(torch.max_pool1d(block1(concatenated), 2)), 2)).mean(dim=2)
        recurrent, _ = self.lstm(concatenated.transpose(1, 2))
        return torch.cat([convolved, recurrent[:, -1]], dim=1)
