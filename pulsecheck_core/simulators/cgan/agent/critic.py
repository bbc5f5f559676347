"""The critic of `cgan`: it tells windows of history's events from windows of closed-loop runs."""

import torch
from torch import Tensor, nn

from pulsecheck_core.simulators.cgan.agent.features import TIME_FEATURES
from pulsecheck_core.simulators.cgan.agent.layout import (
    CANDIDATE_HEADS,
    CANDIDATE_ROWS,
    FEATURE_COUNT,
    TOKEN_STARTS,
    Head,
)
from pulsecheck_core.simulators.cgan.agent.network import Batch, Generator, count_tokens, encode_tokens, select_rows

BLOCK_EVENTS, WINDOW_BLOCKS = 16, 4
MIN_EXAMPLES = 2 * BLOCK_EVENTS * WINDOW_BLOCKS
_CHUNK_EVENTS = 256 * BLOCK_EVENTS
_WIDTH = 32
_MAX_ADVANTAGE, _POLICY_DAMPING, _MATCHING_DAMPING = 3, 0.02, 1e-3
_CANDIDATE_RATE = 1 / 3  # A candidate has several tokens, whose steps add up.
_OFFER_TOLERANCE, _OFFER_STRIDE = 0.3, 7


class Critic(nn.Module):
    """Gives the log odds that a window is history's, from the means of its market states and of its choices."""

    def __init__(self) -> None:
        super().__init__()
        input_count = FEATURE_COUNT + TOKEN_STARTS[-1] + 1
        self.layers = nn.Sequential(nn.Linear(input_count, _WIDTH), nn.LeakyReLU(0.5), nn.Linear(_WIDTH, 1))

    def forward(self, windows: Tensor) -> Tensor:
        scores: Tensor = self.layers(windows)[:, 0]
        return scores


@torch.no_grad()
def pool_windows(generator: Generator, real: Batch, fake: Batch) -> tuple[Tensor, Tensor]:
    """Return the critic's input for the window that starts at each block of `real`, and of `fake`."""

    def pool_blocks(features: Tensor, tokens: Tensor) -> Tensor:
        parts = generator.normalise_features(features), encode_tokens(tokens)
        return torch.cat([part.unfold(0, BLOCK_EVENTS, BLOCK_EVENTS).mean(2) for part in parts], 1)

    def pool_examples(examples: Batch) -> Tensor:
        count = len(examples["tokens"]) // BLOCK_EVENTS * BLOCK_EVENTS
        chunks = (torch.split(examples[name][:count], _CHUNK_EVENTS) for name in ("features", "tokens"))
        return torch.cat(list(map(pool_blocks, *chunks))).unfold(0, WINDOW_BLOCKS, 1).mean(2)

    real_windows, fake_windows = pool_examples(real), pool_examples(fake)
    centre, scale = real_windows.mean(0), 1 / (real_windows.std(0) + 0.02)
    scale[TIME_FEATURES] = 0
    return (real_windows - centre) * scale, (fake_windows - centre) * scale


def compute_policy_step(generator: Generator, fake: Batch, scores: Tensor) -> Tensor:
    """Return the change of the biases that raises the critic's `scores` of the windows of `fake`.

    It is the policy gradient, divided by each token's frequency in place of its Fisher information. An event's
    advantage is the mean score of the windows that it is in.
    """
    padded = nn.functional.pad(scores - scores.mean(), (WINDOW_BLOCKS - 1, WINDOW_BLOCKS - 1))
    advantages = padded.unfold(0, WINDOW_BLOCKS, 1).mean(1).clamp(-_MAX_ADVANTAGE, _MAX_ADVANTAGE)
    advantages = (advantages - advantages.mean()).repeat_interleave(BLOCK_EVENTS)
    weights = {name: weight.detach() for name, weight in generator.named_parameters()}
    biases, gradient = weights["biases"].requires_grad_(), torch.zeros_like(generator.biases)
    for rows in torch.split(torch.arange(len(advantages), device=scores.device), _CHUNK_EVENTS):
        surprisals = torch.func.functional_call(generator, weights, (select_rows(fake, rows),))
        gradient -= torch.autograd.grad(surprisals @ advantages[rows], biases)[0]
    return gradient / (count_tokens(fake["tokens"]) + _POLICY_DAMPING * len(advantages))


def compute_matching_step(real: Batch, fake: Batch) -> Tensor:
    """Return the change of the biases that moves each head's token frequencies in `fake` to those in `real`.

    This is feature matching (Salimans et al., 2016). It has far less noise than the policy gradient. A candidate's
    frequency also depends on how often the book offers it, so it is matched only as far as those are alike.
    """
    real_shares, fake_shares = (count_tokens(own["tokens"]) / len(own["tokens"]) for own in (real, fake))
    steps = []
    for head in Head:
        expected, observed = (own[TOKEN_STARTS[head] : TOKEN_STARTS[head + 1]] for own in (real_shares, fake_shares))
        observed = observed * expected.sum() / (observed.sum() + 1e-9)
        step = (expected - observed) / ((expected + observed) / 2 + _MATCHING_DAMPING)
        if head in CANDIDATE_HEADS:
            ratios = _compute_offer_shares(real, head) / _compute_offer_shares(fake, head)
            step *= _CANDIDATE_RATE * (-(ratios.log() / _OFFER_TOLERANCE).square()).exp()
        steps.append(step)
    return torch.cat(steps)


def exclude_controlled(step: Tensor, has_queues: bool) -> Tensor:
    """Return the change of the biases `step`, without the parts that the slow state's feedback would work against.

    Those are the odds of each action and, where levels are queues of orders, the choice of which to add to or cancel.
    """
    step = step.clone()
    kinds = step[TOKEN_STARTS[Head.KIND] : TOKEN_STARTS[Head.POSITION]].view(-1, 2)
    kinds -= kinds.mean(1, keepdim=True)
    if has_queues:
        step[TOKEN_STARTS[Head.POSITION] : TOKEN_STARTS[Head.REPEAT]] = step[TOKEN_STARTS[Head.REFILL] :] = 0
    return step


def _compute_offer_shares(examples: Batch, head: Head) -> Tensor:
    """Return how many valid candidates of `head` have each of its tokens, for each example."""
    tokens = examples["candidates"][::_OFFER_STRIDE, :, CANDIDATE_ROWS[head] : CANDIDATE_ROWS[head + 1]]
    is_valid = examples["masks"][::_OFFER_STRIDE, head, None] >> torch.arange(tokens.shape[2], device=tokens.device) & 1
    offered = tokens.transpose(1, 2)[is_valid == 1].flatten()
    return (torch.bincount(offered, minlength=TOKEN_STARTS[head + 1] - TOKEN_STARTS[head]) + 1) / len(tokens)
