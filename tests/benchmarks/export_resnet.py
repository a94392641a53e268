"""Writes the model of the resnet18 row as a .pt2 file: export_resnet.py FILE"""

import sys

import torch
from torch_models import resnet18

torch.manual_seed(0)
example, shapes = (torch.zeros(2, 1, 28, 28),), ({0: torch.export.Dim.DYNAMIC},)
torch.export.save(torch.export.export(resnet18(), example, dynamic_shapes=shapes), sys.argv[1])
