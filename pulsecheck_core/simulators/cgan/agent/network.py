"""The generator of `cgan`, in torch, for training. `sampler.sample_choices` simulates with its weights."""

import torch
from torch import Tensor, nn

from pulsecheck_core.simulators.cgan.agent.calibration import CALIBRATION_SIZE
from pulsecheck_core.simulators.cgan.agent.layout import (
    CANDIDATE_HEADS,
    CANDIDATE_ROWS,
    COMMON_FEATURES,
    FEATURE_COUNT,
    OPTION_COUNTS,
    SIDE_FEATURES,
    TOKEN_STARTS,
    Action,
    Head,
)
from pulsecheck_core.simulators.cgan.agent.training_set import FEEDBACK_HEADS

Batch = dict[str, Tensor]
"""Examples, with the columns of `training_set.convert_contexts`."""

_MAX_INHERITED_GAP = 4
_MASKED_LOGIT = -1e9
_TOKEN_COUNTS = [TOKEN_STARTS[head + 1] - TOKEN_STARTS[head] for head in Head]


class Generator(nn.Module):
    """Two stages of two layers, symmetric in the sides, so a trend in the training days cannot become a drift.

    The first stage chooses the wait and the kind, from features relative to the side of the last event. The second
    chooses the rest, from features relative to the side just chosen.
    """

    norms: Tensor
    calibration: Tensor

    def __init__(self, symbol_count: int, width: int) -> None:
        super().__init__()
        self.first = nn.Parameter(torch.zeros(2, FEATURE_COUNT, width))
        self.first_bias = nn.Parameter(torch.zeros(2, width))
        self.symbols = nn.Parameter(torch.zeros(symbol_count, 2, width))
        self.second = nn.Parameter(torch.zeros(2, width, width))
        self.second_bias = nn.Parameter(torch.zeros(2, width))
        self.embeddings = nn.Parameter(torch.zeros(TOKEN_STARTS[-1], width))
        self.scorers = nn.Parameter(torch.zeros(TOKEN_STARTS[-1], width))
        self.biases = nn.Parameter(torch.zeros(symbol_count, TOKEN_STARTS[-1]))
        self.register_buffer("norms", torch.zeros(4, FEATURE_COUNT))
        self.register_buffer("calibration", torch.zeros(symbol_count, CALIBRATION_SIZE, dtype=torch.float64))

    @torch.no_grad()
    def initialise_weights(self, examples: Batch, rng: torch.Generator) -> None:
        """Set the norms from `examples`. A bucket's bias starts at its log frequency: an unused one is not drawn."""
        features = examples["features"][:: 1 + len(examples["features"]) // 50_000]
        features = torch.cat([features, _swap_sides(features)])
        deviation = features.std(0)
        scale = torch.where(deviation > 1e-4, 1 / deviation.clamp(min=0.2), 0)
        self.norms.copy_(torch.stack([features.mean(0), scale, features.amin(0), features.amax(0)]))
        self.norms[:, COMMON_FEATURES + SIDE_FEATURES :] = self.norms[:, COMMON_FEATURES:-SIDE_FEATURES]
        for weight, size in ((self.first, FEATURE_COUNT**-0.5), (self.second, 0.05), (self.embeddings, 0.2)):
            nn.init.normal_(weight, std=size / 2, generator=rng)
        for symbol, biases in enumerate(self.biases):
            counts = count_tokens(examples["tokens"][examples["symbol"] == symbol]) + 1e-5
            for head in Head:
                own = slice(TOKEN_STARTS[head], TOKEN_STARTS[head + 1])
                if head not in CANDIDATE_HEADS:
                    biases[own] = (counts[own] / counts[own].max()).log()

    @torch.no_grad()
    def inherit_weights(self, base: Batch, base_indices: list[int | None]) -> None:
        """Replace the initial weights by those of `base`, in which each symbol has its `base_indices` or is new."""
        for name in ("first", "first_bias", "second", "second_bias", "embeddings", "scorers"):
            self.get_parameter(name).copy_(base[name])
        self.norms[:2] = torch.where(base["norms"][1] > 0, base["norms"][:2], self.norms[:2])
        for symbol, index in enumerate(base_indices):
            own, biases = (base[name].mean(0) if index is None else base[name][index] for name in ("symbols", "biases"))
            # Buckets differ between days, so one that was unused there can be used here.
            is_similar = (biases - self.biases[symbol]).abs() < _MAX_INHERITED_GAP
            self.symbols[symbol], self.biases[symbol] = own, biases.where(is_similar, self.biases[symbol])
            if index is not None:
                self.calibration[symbol] = base["calibration"][index]

    def normalise_features(self, features: Tensor) -> Tensor:
        """Return `features` clipped to their range in training, and standardised."""
        centre, scale, low, high = self.norms.unbind()
        return (features.clamp(low, high) - centre) * scale

    def compute_logits(self, batch: Batch) -> list[Tensor]:
        """Return each head's logits, given the example's earlier choices. Those of invalid options are very low."""
        features, chosen = self.normalise_features(batch["features"]), encode_tokens(batch["tokens"])
        symbol = features.new_zeros(len(features), len(self.symbols)).scatter_(1, batch["symbol"][:, None], 1.0)
        embeddings, scorers = torch.split(self.embeddings, _TOKEN_COUNTS), torch.split(self.scorers, _TOKEN_COUNTS)
        biases, chosen_by_head = torch.split(self.biases, _TOKEN_COUNTS, 1), torch.split(chosen, [*_TOKEN_COUNTS, 1], 1)
        feedback = torch.split(batch["feedback"], list(OPTION_COUNTS[:FEEDBACK_HEADS]), 1)
        bits = 1 << torch.arange(max(OPTION_COUNTS), dtype=torch.int32, device=features.device)

        def evaluate_trunk(stage: int, inputs: Tensor, embedding: Tensor | float) -> Tensor:
            bias = symbol @ (self.symbols[:, stage] + self.first_bias[stage]) + embedding
            first = torch.addmm(bias, inputs, self.first[stage]).relu()
            return torch.addmm(first + self.second_bias[stage], first, self.second[stage])

        state, all_logits = evaluate_trunk(0, features, 0.0), []
        for head in Head:
            logits = torch.addmm(symbol @ biases[head], state.relu(), scorers[head].T)
            if head in CANDIDATE_HEADS:
                tokens = batch["candidates"][:, :, CANDIDATE_ROWS[head] : CANDIDATE_ROWS[head + 1]].long()
                logits = logits.gather(1, tokens.flatten(1)).view(tokens.shape).sum(1)
            is_invalid = batch["masks"][:, head, None] & bits[: OPTION_COUNTS[head]] == 0
            all_logits.append(logits + (is_invalid * _MASKED_LOGIT + (feedback[head] if head < FEEDBACK_HEADS else 0)))
            if head == Head.KIND:
                oriented = torch.lerp(features, _swap_sides(features), (batch["choices"][:, head, None] & 1).float())
                start = TOKEN_STARTS[Head.POSITION]
                state = evaluate_trunk(1, oriented, chosen[:, :start] @ self.embeddings[:start])
            elif head < Head.REFILL_SIZE:
                state = torch.addmm(state, chosen_by_head[head], embeddings[head])
        return all_logits

    def forward(self, batch: Batch, trade_weight: float = 0) -> Tensor:
        """Return the negative log-likelihood of each example, in nats.

        Executions are rare, and their sides matter most. So that term counts `trade_weight` more times.
        """
        choices, all_logits = batch["choices"].long(), self.compute_logits(batch)
        surprisals = [
            nn.functional.cross_entropy(logits, choices[:, head], ignore_index=-1, reduction="none")
            for head, logits in enumerate(all_logits)
        ]
        if trade_weight:
            first, kinds = 2 * Action.EXECUTE, choices[:, Head.KIND]
            sides = nn.functional.cross_entropy(
                all_logits[Head.KIND][:, first : first + 2], kinds & 1, reduction="none"
            )
            surprisals.append(trade_weight * sides * (kinds >> 1 == Action.EXECUTE))
        return torch.stack(surprisals).sum(0)


def encode_tokens(tokens: Tensor) -> Tensor:
    """Return a row of indicators for each row of `tokens`. The last column is that of the padding."""
    return torch.zeros(len(tokens), TOKEN_STARTS[-1] + 1, device=tokens.device).scatter_(1, tokens.long(), 1.0)


def count_tokens(tokens: Tensor) -> Tensor:
    """Return how often each token occurs in `tokens`."""
    return torch.bincount(tokens.flatten().long(), minlength=TOKEN_STARTS[-1] + 1)[:-1].float()


def select_rows(examples: Batch, rows: Tensor) -> Batch:
    """Return the `examples` with these indices."""
    return {name: values.index_select(0, rows) for name, values in examples.items()}


def _swap_sides(features: Tensor) -> Tensor:
    common, own, other = torch.split(features, [COMMON_FEATURES, SIDE_FEATURES, SIDE_FEATURES], 1)
    return torch.cat([common, other, own], 1)
