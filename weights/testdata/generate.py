"""Writes the fixtures that come from Python. Run it in this folder.

It needs safetensors, numpy, ml_dtypes and torch.
"""

import argparse

import ml_dtypes
import numpy as np
import safetensors
import safetensors.numpy
import safetensors.torch
import torch

values = np.array([[0, 1, -2.5], [0.375, 448, -0.015625]])
arrays = {
    "f64": values,
    "f32": values.astype(np.float32),
    "f16": values.astype(np.float16),
    "bf16": values.astype(ml_dtypes.bfloat16),
    "e4m3": values.astype(ml_dtypes.float8_e4m3fn),
    "e5m2": values.astype(ml_dtypes.float8_e5m2),
    "c64": values.astype(np.complex64),
    "bool": np.array([True, False, True]),
    "scalar": np.array(7, np.float32),
    "empty": np.zeros((0, 4), np.float32),
}
for bits in (8, 16, 32, 64):
    arrays[f"int{bits}"] = np.array([-128, 0, 127], f"int{bits}")
    arrays[f"uint{bits}"] = np.array([0, 128, 255], f"uint{bits}")
metadata = {"source": f"safetensors {safetensors.__version__}", "note": 'größe "✓"'}
safetensors.numpy.save_file(arrays, "python.safetensors", metadata)

torch.manual_seed(0)
base = torch.randn(4, 6)
views = {
    "whole": base,
    "transposed": base.T,
    "offset": base[2:],
    "strided": base[1::2, 1:5:3],
    "permuted": base.view(2, 3, 4).permute(1, 0, 2),
    "broadcast": base[1].expand(3, 6),
    "scalar": base[3, 2],
    "empty": base[:0],
    "half": base.half().T,
    "bfloat16": base.bfloat16()[:, 2:],
    "fp8": base.to(torch.float8_e4m3fn).T,
    "double": base.double(),
    "long": torch.arange(-2, 3),
    "mask": base > 0,
    "parameter": torch.nn.Parameter(base * 2),
}
state = torch.nn.Linear(3, 2).state_dict()
checkpoint = {
    "epoch": 5,
    "views": views,
    "state": state,
    "moments": {0: [base[0]]},
    "groups": [{"rate": 1e-3, "name": "all", "fused": None}],
    "arguments": argparse.Namespace(heads=2),
    "loss": np.float64(0.5),
    "array": np.arange(3),
}
torch.save(checkpoint, "torch.pt")
torch.save({"a": base}, "torch-legacy.pt", _use_new_zipfile_serialization=False)

flat = {"moments/0/0": base[0]}
for prefix, group in (("views", views), ("state", state)):
    flat |= {f"{prefix}/{name}": tensor for name, tensor in group.items()}
copies = {name: tensor.detach().contiguous().clone() for name, tensor in flat.items()}
safetensors.torch.save_file(copies, "torch.safetensors", {"source": f"torch {torch.__version__}"})
