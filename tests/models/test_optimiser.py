import copy
import subprocess
import sys

import torch

from prosar_models.optimiser import AdamW


def test_the_updates_are_those_of_torchs_class():
    ours = torch.nn.ModuleList([torch.nn.Linear(3, 2), torch.nn.Linear(3, 2)])
    theirs, x = copy.deepcopy(ours), torch.randn(5, 3)
    optimisers = (
        AdamW(ours.named_parameters(), learning_rate=0.1, weight_decay=0.2),
        torch.optim.AdamW(theirs.parameters(), lr=0.1, weight_decay=0.2, fused=True),
    )
    for layers, optimiser in zip((ours, theirs), optimisers, strict=True):
        for layer in (0, 0, 1, 0):  # the other one has no gradient
            optimiser.zero_grad()
            layers[layer](x).square().sum().backward()
            optimiser.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), rtol=0, atol=0)


def test_training_does_not_import_the_compiler():
    code = (
        "import sys, torch, prosar_models;"
        "prosar_models.ProSAR(1, device='cpu').fit(torch.randn(8, 9, 1));"
        "print('torch._dynamo' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
