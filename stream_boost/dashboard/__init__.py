"""Snapshots in; an offline report, a live page and Prometheus metrics out.

`follow` reads lines, `snapshots` checks them, and `history` keeps a bounded summary. `health` and
`view` turn that into the data which the one page in `static/` draws, for `report` and `server`.
"""
