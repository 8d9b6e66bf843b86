"""Snapshots in; an offline report, a live page and Prometheus metrics out.

`follow` reads lines, `snapshots` checks them, `history` keeps a bounded summary, and `view` turns
that into the data which the one page in `static/` draws, for `report` and `server` alike.
"""
