"""Times LOB-Bench for benchmarks/scoring.py, in a Python that has its requirements. Loading files is not timed.

python benchmarks/scoring_peer.py CHECKOUT DIR [--intervals]
"""

import json
import sys
import time
from functools import partial

checkout, directory, *flags = sys.argv[1:]
sys.path.insert(0, checkout)

import data_loading  # noqa: E402
import impact  # noqa: E402
import run_bench  # noqa: E402
import scoring  # noqa: E402

sequences = list(data_loading.Simple_Loader(*(f"{directory}/data_{name}" for name in ("real", "gen", "cond"))))
for sequence in sequences:
    sequence.materialize()
results = {}


def time_call(name, function, *arguments, **options):
    start = time.process_time()
    result = function(*arguments, **options)
    results[name] = time.process_time() - start
    return result


point_estimators = {name: partial(distance, bootstrap_ci=False) for name, distance in run_bench.DEFAULT_METRICS.items()}
scores, *_ = time_call(
    "distances", scoring.run_benchmark, sequences, run_bench.DEFAULT_SCORING_CONFIG, point_estimators
)
results["l1"] = {metric: float(score["l1"]) for metric, score in scores.items()}
if flags:
    time_call(
        "intervals", scoring.run_benchmark, sequences, run_bench.DEFAULT_SCORING_CONFIG, run_bench.DEFAULT_METRICS
    )
    time_call("impact", impact.impact_compare, sequences, save_dir=directory)
print("\n" + json.dumps(results))
