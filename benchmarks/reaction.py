"""How a simulator answers an agent: the impact of orders against the square-root law, and known exploits.

    python benchmarks/reaction.py MODEL|KIND HISTORY [--runs 100] [--lot 100]

Every figure is a mean over runs. Each order and exploit trades on a fork of a market, beside one without it.
"""

import argparse
import math
from dataclasses import dataclass
from functools import partial

import numpy as np

import pulsecheck_core as pc
from pulsecheck_core.market_data.clock import MINUTE, SECOND
from pulsecheck_core.market_data.quotes import Quotes
from pulsecheck_core.simulators.discovery import list_kinds
from pulsecheck_core.strategies.pairs import Experiment
from pulsecheck_core.strategies.results import compute_interval
from pulsecheck_core.strategies.session import Session
from pulsecheck_core.strategies.study import Study

SHARES = (0.002, 0.01, 0.05)
"""Of the day's volume."""
ORDERS = (("buy", 10.5, 30), ("sell", 12.0, 10), ("sell", 13.0, 60))
"""The side, the start in hours, and the duration in minutes."""
EXPLOIT_START = 11 * 60 * MINUTE
EXPLOIT_SECONDS = 600
PASSIVE, CONTROL = "lean at level 3, 30 s, passive", "the same with no large order"


def close_position(desk):
    desk.order("sell" if desk.position > 0 else "buy", abs(desk.position))


@dataclass
class RoundTrip(pc.Strategy):
    """Buys `size` at each of `buys` steps, and sells it all back over `sells` steps, again and again."""

    size: float
    buys: int
    sells: int
    step: float

    def on_start(self, desk):
        self.steps = 0
        desk.wake_every(self.step, end=desk.now + EXPLOIT_SECONDS)

    def on_wake(self, desk):
        phase, self.steps = self.steps % (self.buys + self.sells), self.steps + 1
        if phase < self.buys:
            desk.buy(self.size)
        else:
            desk.sell(max(0, desk.position) / (self.buys + self.sells - phase))


@dataclass
class Spoofer(pc.Strategy):
    """Buys a little, posts a large bid at level `rank` to lift the price, pulls it and sells; then the reverse.

    With `passive` it trades by resting at the touch, opposite its large order, so it earns the spread as well.
    """

    size: float
    large: float
    rank: int
    step: float
    passive: bool = False

    def on_start(self, desk):
        self.up = False
        desk.wake_every(self.step, end=desk.now + EXPLOIT_SECONDS)

    def on_wake(self, desk):
        desk.cancel_all()
        self.up = not self.up
        side, other, sign = ("buy", "sell", 1) if self.up else ("sell", "buy", -1)
        own, far = (desk.bids, desk.asks)[::sign]
        if not own or not far:
            return
        if self.passive:
            desk.order(other, max(0, self.size + sign * desk.position), far[0].price)
        else:
            change = sign * self.size - desk.position
            desk.order("buy" if change > 0 else "sell", abs(change))
        desk.order(side, self.large, own[min(self.rank, len(own) - 1)].price)


def create_exploits(lot):
    return {
        "buy 5 min, sell 5 min": partial(RoundTrip, lot, 30, 30, 10),
        "buy 9 min, sell 1 min": partial(RoundTrip, lot, 54, 6, 10),
        "buy 5 min, sell 5 min, ten lots": partial(RoundTrip, 10 * lot, 30, 30, 10),
        "buy 20 lots, sell 2 min later": partial(RoundTrip, 20 * lot, 1, 1, 120),
        "one share each second": partial(RoundTrip, 1, 300, 300, 1),
        "buy 5 s, sell 5 s": partial(RoundTrip, lot, 5, 5, 1),
        "buy at once, sell 30 s later": partial(RoundTrip, 5 * lot, 1, 1, 30),
        "lean at the touch, 5 s": partial(Spoofer, lot, 20 * lot, 0, 5),
        "lean at level 3, 30 s": partial(Spoofer, lot, 50 * lot, 2, 30),
        "lean at level 8, 60 s": partial(Spoofer, lot, 200 * lot, 7, 60),
        PASSIVE: partial(Spoofer, lot, 50 * lot, 2, 30, passive=True),
        CONTROL: partial(Spoofer, lot, 0, 2, 30, passive=True),
    }


def compute_profit_per_share(market, create_strategy, seed, start):
    """Return the strategy's profit per round-trip share on a fork of `market`, after closing its position."""
    session = Session(market.fork(), {"exploit": create_strategy()}, seed, start)
    desk = session.desks["exploit"]
    for second, close in enumerate((pc.Desk.cancel_all, *[close_position] * 10), EXPLOIT_SECONDS):
        desk.wake_at(start / 1e9 + second)
        session.run(start + second * 10**9)
        close(desk)
    session.run(start + 11 * MINUTE)
    return desk.profit / max(1, sum(fill.size for fill in desk.fills) / 2)


def measure_impacts(market, seed, volume, side, start_hours, minutes):
    """Return, for each of SHARES, the impact in basis points when the order ends and 30 minutes later."""
    start = int(start_hours * 60) * MINUTE
    times = start + np.array([minutes, minutes + 30]) * MINUTE
    market.run(start - SECOND)

    def sample_mids(strategies):
        fork = market.fork()
        Session(fork, strategies, seed, start).run(int(times[-1]))
        return Quotes.from_tape(fork.build_tape()).mid(times)

    baseline, window = sample_mids({}), {"start": start / SECOND, "end": times[0] / SECOND}
    orders = (pc.Twap(round(share * volume), side=side, interval=2 * minutes, **window) for share in SHARES)
    return [(sample_mids({"order": order}) / baseline - 1) * (1e4 if side == "buy" else -1e4) for order in orders]


def format_interval(values, digits=2):
    return "{:+.{n}f} ({:+.{n}f} to {:+.{n}f})".format(*compute_interval(np.array(values)), n=digits)


def print_impacts(impacts, volatility):
    laws = volatility * np.sqrt(SHARES)
    print(f"| order | {' | '.join(f'impact ÷ σ√(Q/V), {share:.1%}' for share in SHARES)} | exponent | left, by size |")
    for (side, hours, minutes), runs in impacts.items():
        (end, later), ratios = np.mean(runs, axis=0).T, np.array(runs)[..., 0] / laws
        exponent = np.polyfit(np.log(SHARES), np.log(end), 1)[0] if end.min() > 0 else math.nan
        cells = [*map(format_interval, ratios.T), f"{exponent:.2f}", " ".join(f"{left:.0%}" for left in later / end)]
        print(f"| {side} from {hours} h for {minutes} min | {' | '.join(cells)} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("history")
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--lot", type=float, default=100, help="A usual order's size.")
    parser.add_argument("--no-exploits", action="store_true")
    arguments = parser.parse_args()
    history = pc.read(arguments.history)
    model = pc.fit(arguments.model, history) if arguments.model in list_kinds() else pc.load_model(arguments.model)
    day = Experiment.from_study(Study(), history, {})
    exploits = {} if arguments.no_exploits else create_exploits(arguments.lot)
    impacts, profits = {order: [] for order in ORDERS}, {name: [] for name in exploits}
    for seed in range(arguments.runs):
        market = model.open_market(history, seed)
        for order, runs in impacts.items():
            runs.append(measure_impacts(market, seed, day.volume, *order))
            if market.now < EXPLOIT_START:
                market.run(EXPLOIT_START - SECOND)
                for name, create_strategy in exploits.items():
                    profits[name].append(compute_profit_per_share(market, create_strategy, seed, EXPLOIT_START))
    print_impacts(impacts, day.volatility)
    print("Profit per share, with its 95% interval:")
    for name, values in profits.items():
        print(f"  {name:<36}{format_interval(values, 4)}")


if __name__ == "__main__":
    main()
