"""Save timm's networks with random weights, and the stage maps that they give.

Arguments: a folder that holds CHECKPOINT.npy, the images for each, then checkpoints.
"""

import json
import math
import sys
from pathlib import Path

import numpy as np
import timm
import torch
from safetensors.torch import save_file


def stage_modules(model):
    if isinstance(model, timm.models.EfficientNet):
        return [*model.blocks, model.bn2]
    if isinstance(model, timm.models.DenseNet):  # timm's own stages end before the normalisation.
        names = ["norm0", *(f"transition{n}.norm" for n in (1, 2, 3)), "norm5"]
        return [model.features.get_submodule(name) for name in names]
    if isinstance(model, timm.models.VisionTransformer):
        return [*model.blocks[:-1], model.norm]
    return [model.get_submodule(stage["module"]) for stage in model.feature_info]


def as_map(x):
    if x.ndim == 4:
        return x.permute(0, 2, 3, 1)
    return x[:, 1:].unflatten(1, (math.isqrt(x.shape[1]), -1))


@torch.no_grad()
def save(folder, checkpoint):
    torch.manual_seed(0)
    options = {"dynamic_img_size": True} if checkpoint.startswith("vit") else {}
    model = timm.create_model(checkpoint, pretrained=False, **options)
    settings = model.pretrained_cfg
    mean, std = (torch.tensor(settings[name]) for name in ("mean", "std"))
    images = torch.from_numpy(np.load(folder / f"{checkpoint}.npy"))
    x = ((images / 255 - mean) / std).permute(0, 3, 1, 2)

    # Fresh normalisations are identities or zeros, which would hide a fault. Real statistics
    # keep the signal alive through every stage.
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.weight.uniform_(0.2, 0.6)
            module.momentum = 1.0
        elif isinstance(module, torch.nn.LayerNorm):
            module.weight.uniform_(0.5, 3)
    for name, parameter in model.named_parameters():
        if name.endswith(("gamma", "bias", "cls_token", "pos_embed")):
            parameter.normal_(0, 0.3)
    model.train().forward_features(x)
    save_file(model.state_dict(), folder / f"{checkpoint}.safetensors")

    maps = []
    for module in stage_modules(model):
        module.register_forward_hook(lambda *call: maps.append(as_map(call[2]).clone()))
    model.eval().forward_features(x)
    np.savez(folder / f"{checkpoint}.npz", *maps)
    return [settings["input_size"][-1], settings["license"], settings["mean"], settings["std"]]


print(json.dumps({name: save(Path(sys.argv[1]), name) for name in sys.argv[2:]}))
