"""Messages a second through the exchange, on one core, once compiled.

    python benchmarks/exchange.py [HISTORY]

One load is history's own messages (a synthetic day's, if none is given). The other is a random stream in which every
order goes through matching, on a book hundreds of levels deep. A time is the median of five, in CPU time, and covers
opening the market and building its tape.
"""

import argparse
import statistics
import time

import numpy as np

import pulsecheck_core as pc
from pulsecheck_core.exchange.market import Market
from pulsecheck_core.exchange.state import ALL, MESSAGE, Op
from pulsecheck_core.market_data.tape import Instrument
from pulsecheck_core.simulators.replay_messages import build_history_script


def build_random_script(count):
    """Return `count` messages. Half are limit orders, some crossing; the rest are cancels or market orders."""
    rng, script = np.random.default_rng(0), np.zeros(count, MESSAGE)
    op = rng.choice([Op.LIMIT, Op.CANCEL, Op.TAKE], count, p=[0.5, 0.45, 0.05])
    op[0] = Op.LIMIT
    script["time"], script["op"], script["side"] = np.arange(count), op, rng.integers(2, size=count)
    sign, newest = 1 - 2 * script["side"].astype(np.int64), np.cumsum(op == Op.LIMIT) - 1
    distance = rng.geometric(0.03, count) - 3
    script["price"] = np.where(op == Op.TAKE, sign * ALL, 100_000 - sign * distance)
    script["size"] = np.where(op == Op.CANCEL, ALL, rng.integers(1, 300, count))
    recent = np.maximum(0, newest - rng.integers(500, size=count))
    script["order"] = script["order_id"] = np.select([op == Op.LIMIT, op == Op.CANCEL], [newest, recent], -1)
    return script


def measure_seconds(script, depth):
    start = time.process_time()
    market = Market(Instrument(), None, start=script["time"][0], end=script["time"][-1], depth=depth, script=script)
    market.run()
    market.build_tape()
    return time.process_time() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("history", nargs="?")
    path = parser.parse_args().history
    history = pc.read(path) if path else pc.synthetic_day()
    print("| load | messages | levels recorded | million messages a second |\n|---|---|---|---|")
    for name, script in {
        history.label: build_history_script(history),
        "random": build_random_script(2_000_000),
    }.items():
        for depth in (0, 1, 10):
            times = [measure_seconds(script, depth) for _ in range(6)][1:]
            print(f"| {name} | {len(script):,} | {depth} | {len(script) / statistics.median(times) / 1e6:.1f} |")


if __name__ == "__main__":
    main()
