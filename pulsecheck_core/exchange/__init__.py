"""The one exchange that every simulator and strategy trades on.

`book` holds resting orders, `heap` messages in flight and `state` everything else. `matching` applies a message,
`loop` decides which comes next, and `log` rebuilds a tape from what they write. These are compiled, and work on fixed
arrays. `market` is their Python interface for one run. `batch` runs many at once through a launcher, and `devices`
chooses the launcher: a CPU's, or `cuda`.
"""
