"""The agent-based baseline, after Vyetrenko et al. (2019): noise, value, market-making and momentum agents."""

SIMULATORS = {"abm": f"{__name__}.simulator:Abm"}
