"""From a table as someone saved it to series on a regular grid.

`delimited` and `preamble` turn text into cells, `cells` turns cells into numbers, `roles` says
what each column is, `stamps` and `grid` place the rows in time, and `assemble` builds the result.
"""
