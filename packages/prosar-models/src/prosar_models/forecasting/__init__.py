"""The forecasting network, which is trained once on generated series and ships with the package.

`seasons` and `smoothers` make candidate forecasts, `tracking` and `features` describe them, and
`network` mixes them into quantiles. `generator` and `training` made its weights, and only they need
torch.
"""
