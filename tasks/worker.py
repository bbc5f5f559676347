"""What a local worker loads as it starts, so that all do so at once and not each before its first call."""

import gc

import tasks.pages  # noqa: F401

gc.freeze()  # All that is loaded so far never dies, so it need not be searched for garbage.
