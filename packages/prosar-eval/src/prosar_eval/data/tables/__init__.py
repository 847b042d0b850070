"""From a table as someone saved it to series on a regular grid.

`delimited` and `preamble` turn text into cells, `cells` turns cells into numbers, `roles` says
what each column is, `stamps`, `grid` and `placing` put the rows in time, and `assemble` builds the
result.
"""
