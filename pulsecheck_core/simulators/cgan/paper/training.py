"""The training of `cgan-paper`: WGAN-GP (Gulrajani et al., 2017)."""

import torch
from torch import Tensor

from pulsecheck_core.simulators.cgan import training
from pulsecheck_core.simulators.cgan.paper.network import Critic, Generator
from pulsecheck_core.simulators.cgan.paper.orders import NOISE_SIZE, OUTPUT_COUNT, WINDOW
from pulsecheck_core.simulators.cgan.stored_names import Arrays
from pulsecheck_core.simulators.cgan.weights import initialise_weights

GRADIENT_PENALTY = 10
_CRITIC_STEPS, _BATCH_SIZE = 5, 64
_CONVERGED_RATIO = 1.05


class Trainer(training.Trainer[Generator]):
    """Each step trains the critic five times, and then the generator once."""

    evaluation_fractions = (0.03, 0.12, 0.25, 0.5, 0.7, 0.85, 1.0)

    def __init__(self, examples: Arrays, seed: int, device: str) -> None:
        super().__init__(Generator(), examples, seed, device)
        self.critic = self.modules["critic"] = Critic().to(device)
        for module in self.modules.values():
            initialise_weights(module, self.rng)
        self.optimisers = {
            "generator": torch.optim.Adam(self.generator.parameters(), 2e-4, (0.5, 0.9), fused=True),
            "critic": torch.optim.Adam(self.critic.parameters(), 5e-4, (0.5, 0.9), fused=True),
        }

    def take_step(self) -> dict[str, Tensor]:
        critic, rng, orders, ends = self.critic, self.rng, self.examples["orders"], self.examples["ends"]
        for critic_step in range(1, _CRITIC_STEPS + 1):
            rows = ends[torch.randint(len(ends), (_BATCH_SIZE,), generator=rng, device=rng.device)]
            window = orders[rows[:, None] + torch.arange(-WINDOW, 0, device=rng.device)]
            with torch.set_grad_enabled(critic_step == _CRITIC_STEPS):
                fake = self.generator(window, torch.randn(_BATCH_SIZE, NOISE_SIZE, generator=rng, device=rng.device))
            market, real = critic.encode_window(window), orders[rows, :OUTPUT_COUNT]
            interpolated = torch.lerp(real, fake.detach(), torch.rand(_BATCH_SIZE, 1, generator=rng, device=rng.device))
            scores = critic(market, torch.stack([real, fake.detach(), interpolated.requires_grad_()]))
            (gradient,) = torch.autograd.grad(scores[2].sum(), interpolated, create_graph=True)
            distance, penalty = (scores[0] - scores[1]).mean(), (gradient.norm(dim=1) - 1).square().mean()
            self.minimise_loss("critic", GRADIENT_PENALTY * penalty - distance)
        loss = -critic(market.detach(), fake).mean()
        self.minimise_loss("generator", loss)
        return {"wasserstein": distance.detach(), "penalty": penalty.detach(), "generator": loss.detach()}

    def describe_convergence(self) -> tuple[bool, str]:
        scores = [evaluation["score"] for evaluation in self.log.evaluations]
        if len(scores) > 3 and max(scores[-3:]) <= _CONVERGED_RATIO * min(scores):
            return True, "The last three closed-loop checks scored within 5% of the best."
        return False, "The closed-loop checks had not settled within 5% of the best."
