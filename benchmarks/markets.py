"""The real order-level days in the directory of PULSECHECK_TEST_DATA."""

from functools import cache

import pulsecheck_core as pc

MARKETS = {
    "GOOG": ("lobster/LOBSTER_SampleFile_GOOG_2012-06-21_10.zip", {}),
    "ANA": ("markets/ANA_2019-05-21.csv.gz", {"venue": "XMAD"}),
    "CSCO": ("markets/CSCO_2014-11-03_34200000_57600000_message_10.csv.gz", {}),
    "AMZN": ("lobster/LOBSTER_SampleFile_AMZN_2012-06-21_1.zip", {}),
    "ANA, second day": ("markets/ANA_2019-05-23.csv.gz", {"venue": "XMAD"}),
    "FARO": ("markets/FARO_2013-10-16_34200000_57600000_message_10.csv.gz", {}),
    "ORCL": ("markets/ORCL_2013-05-15_34200000_57600000_message_10.csv.gz", {}),
    "E-mini": ("databento/esh4-glbx-mdp3-20231225.mbo.dbn.zst", {}),
}


@cache
def read_market(data, name):
    path, options = MARKETS[name]
    return pc.read(data / path, **options)
