"""The SE-Transformer, the Mamba network with one branch or three, and an MLP on summary statistics.

A batch is left-padded to a multiple of `STRIDE`. Every layer is masked, so padding changes no output.
The `nn.Module` attribute names are weight keys in stored bundles, and must not be renamed.
"""

import torch
from mambapy.mamba import MambaBlock, MambaConfig
from torch import Tensor, nn

from hls_models.gestures.features import FEATURE_COUNT, MAX_STEPS
from hls_models.gestures.presets import Member

STRIDE = 4
_ATTENTION_HEAD_COUNT = 4
_QUANTILES = (0, 0.1, 0.5, 0.9, 1)
_LAGS = (1, 2, 4, 8, 16)


class ConvStem(nn.Module):
    """Strided convolutions that map `STRIDE` steps to one token, which reduces the cost of the following layers."""

    def __init__(self, input_size: int, width: int) -> None:
        super().__init__()
        self.units = nn.ModuleList(
            nn.Sequential(
                nn.Conv2d(size, width, (1, 5), (1, stride), (0, 2), bias=False), nn.BatchNorm2d(width), nn.ReLU()
            )
            for size, stride in ((input_size, 2), (width, 2), (width, 1))
        )

    def forward(self, steps: Tensor, valid_mask: Tensor) -> Tensor:
        image = steps.transpose(1, 2)[:, :, None]
        for unit in self.units:
            image = unit(image * _downsample_mask(valid_mask, image.shape[3])[:, None, None])
        return image[:, :, 0].transpose(1, 2)


class SeTransformerLayer(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.attend = _build_encoder_layer(width)
        self.gate = nn.Sequential(nn.Linear(width, width // 4), nn.ReLU(), nn.Linear(width // 4, width), nn.Sigmoid())

    def forward(self, tokens: Tensor, valid_mask: Tensor) -> Tensor:
        attended: Tensor = self.attend(tokens, src_key_padding_mask=~valid_mask)
        return attended.mul(2 * self.gate(_compute_masked_mean(attended, valid_mask))[:, None])


class BidirectionalMamba(nn.Module):
    """One causal Mamba block per direction. Each block's input has the valid tokens before the padding."""

    def __init__(self, width: int) -> None:
        super().__init__()
        config = MambaConfig(width, n_layers=1, d_state=4, expand_factor=1)
        self.norm = nn.LayerNorm(width)
        self.forwards = MambaBlock(config)
        self.backwards = MambaBlock(config)

    def forward(self, tokens: Tensor, valid_mask: Tensor) -> Tensor:
        normalized = self.norm(tokens)
        padding = (~valid_mask).sum(dim=1)
        forward_output = _roll_tokens(self.forwards(_roll_tokens(normalized, padding)), -padding)
        return tokens.add(forward_output + self.backwards(normalized.flip(1)).flip(1))


class SequenceBranch(nn.Module):
    def __init__(self, input_size: int, member: Member) -> None:
        super().__init__()
        layer_type = SeTransformerLayer if member.network == "se-transformer" else BidirectionalMamba
        self.stem = ConvStem(input_size, member.width)
        self.position = nn.Parameter(torch.zeros(MAX_STEPS // STRIDE, member.width))  # Aligned to the end.
        self.layers = nn.ModuleList(layer_type(member.width) for _ in range(member.depth))

    def forward(self, steps: Tensor, valid_mask: Tensor) -> Tensor:
        tokens: Tensor = self.stem(steps, valid_mask)
        tokens = tokens + self.position[-tokens.shape[1] :]
        for layer in self.layers:
            tokens = layer(tokens, _downsample_mask(valid_mask, tokens.shape[1]))
        return tokens


class StatisticsBranch(nn.Module):
    """One token from moments, percentiles and correlations. Its errors are decorrelated from the sequence models'."""

    def __init__(self, input_size: int, member: Member) -> None:
        super().__init__()
        statistic_count = input_size * (3 + len(_QUANTILES) + len(_LAGS)) + input_size * (input_size - 1) // 2
        width = member.width
        self.layers = nn.Sequential(
            nn.BatchNorm1d(statistic_count),
            nn.Linear(statistic_count, width),
            nn.BatchNorm1d(width),
            nn.ReLU(),
            nn.Linear(width, width),
            nn.ReLU(),
        )

    def forward(self, steps: Tensor, valid_mask: Tensor) -> Tensor:
        mean = _compute_masked_mean(steps, valid_mask)
        count = valid_mask.sum(dim=1)[:, None, None]
        centered = (steps - mean[:, None]) * valid_mask[:, :, None]
        std = (_compute_masked_mean(centered**2, valid_mask) + 1e-4).sqrt()
        scaled = centered / std[:, None]
        ranks = ((count - 1) * steps.new_tensor(_QUANTILES)[:, None]).round().long().expand(-1, -1, steps.shape[2])
        percentiles = steps.masked_fill(~valid_mask[:, :, None], torch.inf).sort(dim=1).values.gather(1, ranks)
        lagged = torch.stack([(scaled[:, lag:] * scaled[:, :-lag]).sum(dim=1) for lag in _LAGS], dim=1) / count
        rows, columns = torch.triu_indices(steps.shape[2], steps.shape[2], 1)
        correlations = (scaled.mT @ scaled / count)[:, rows, columns]
        parts = [
            mean,
            std.log(),
            _compute_masked_mean(scaled**3, valid_mask).asinh(),
            percentiles.flatten(1),
            lagged.flatten(1),
            correlations,
        ]
        token: Tensor = self.layers(torch.cat(parts, dim=1))
        return token[:, None]


class GestureNetwork(nn.Module):
    """The network of one member. `centre` and `spread` standardize the features."""

    centre: Tensor
    spread: Tensor

    def __init__(self, member: Member, class_count: int) -> None:
        super().__init__()
        self.columns = member.branch_columns
        width = member.width
        self.register_buffer("centre", torch.zeros(FEATURE_COUNT))
        self.register_buffer("spread", torch.ones(FEATURE_COUNT))
        # The branches of the optional sensors also receive a missing-value indicator per feature.
        branch_type = StatisticsBranch if member.network == "statistics" else SequenceBranch
        input_sizes = [len(columns) * (2 if index else 1) for index, columns in enumerate(self.columns)]
        self.branches = nn.ModuleList(branch_type(input_size, member) for input_size in input_sizes)
        self.across = _build_encoder_layer(width) if self.columns[1:] else nn.Identity()
        pooled_size = 2 * width * len(self.columns)
        self.classify = nn.Sequential(nn.LayerNorm(pooled_size), nn.Dropout(0.1), nn.Linear(pooled_size, class_count))

    def forward(self, features: Tensor, valid_mask: Tensor) -> Tensor:
        """Map `features`, (batch, steps, features), and `valid_mask`, (batch, steps), to logits, (batch, classes)."""
        encoded = []
        for index, (branch, columns) in enumerate(zip(self.branches, self.columns, strict=True)):
            values = ((features[:, :, columns] - self.centre[columns]) / self.spread[columns]).asinh()
            steps = torch.cat([values.nan_to_num(), values.isnan()], dim=2) if index else values
            encoded.append(branch(steps, valid_mask))
        by_sensor = torch.stack(encoded, dim=2)
        # Attend across the sensor types, independently at each time step.
        tokens = self.across(by_sensor.flatten(0, 1)).reshape(*by_sensor.shape[:2], -1)
        valid_mask = _downsample_mask(valid_mask, tokens.shape[1])
        maximum = tokens.masked_fill(~valid_mask[:, :, None], -torch.inf).max(dim=1).values
        logits: Tensor = self.classify(torch.cat([_compute_masked_mean(tokens, valid_mask), maximum], dim=1))
        return logits


def _build_encoder_layer(width: int) -> nn.Module:
    return nn.TransformerEncoderLayer(
        width, _ATTENTION_HEAD_COUNT, 2 * width, dropout=0, batch_first=True, norm_first=True
    )


def _downsample_mask(valid_mask: Tensor, length: int) -> Tensor:
    """Return the mask for `length` tokens. A token is valid if its last step is valid."""
    stride = valid_mask.shape[1] // length
    return valid_mask[:, stride - 1 :: stride]


def _compute_masked_mean(tokens: Tensor, valid_mask: Tensor) -> Tensor:
    return (tokens * valid_mask[:, :, None]).sum(dim=1) / valid_mask.sum(dim=1, keepdim=True)


def _roll_tokens(tokens: Tensor, shifts: Tensor) -> Tensor:
    """Roll sequence `i` toward its start by `shifts[i]` tokens."""
    order = (torch.arange(tokens.shape[1], device=tokens.device) + shifts[:, None]) % tokens.shape[1]
    return tokens.gather(1, order[:, :, None].expand_as(tokens))
