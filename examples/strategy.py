"""A strategy of your own: it buys passively, and crosses the spread only when it falls behind its schedule.

Run it as a script to compare it with TWAP on a synthetic day, or name it in a config: `strategy = "strategy.py"`.
"""

import pulsecheck_core as pc


class Patient(pc.Strategy):
    def __init__(self, target=2000, start="10:30", end="11:00", clip=100):
        self.target, self.start, self.end, self.clip = target, start, end, clip

    def on_start(self, desk):
        desk.wake_every(5, self.start, self.end)

    def on_wake(self, desk):
        start, end = desk.seconds(self.start), desk.seconds(self.end)
        if desk.pending:
            if desk.pending[0].price != desk.bid or desk.now + 10 >= end:
                desk.cancel_all()
            return
        left = self.target - desk.position
        behind = self.target * (desk.now - start) / (end - start) - desk.position
        if desk.now + 10 >= end:
            desk.buy(left)
        elif behind > self.clip:
            desk.buy(behind)
        elif desk.bid is not None:
            desk.buy(min(self.clip, left), desk.bid)


if __name__ == "__main__":
    day = pc.synthetic_day(minutes=120)
    strategies = [Patient(), pc.Twap(2000, "10:30", "11:00")]
    comparison = pc.compare_strategies(
        strategies, "abm", day, runs=5, end="11:00", fees={"maker": -0.002, "taker": 0.003}
    )
    for row in comparison["summary"].to_pylist():
        print(f"{row['strategy']} paid {row['shortfall_bps']:.1f} bps over the arrival price on a synthetic day")
