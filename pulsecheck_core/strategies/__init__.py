"""Experimental agents, and the study of what they do to a market.

A `Strategy` acts through its `Desk`. A `Session` runs the desks on one market. `backtest`, the Gymnasium
environment and the impact study are three ways to drive a session.
"""
