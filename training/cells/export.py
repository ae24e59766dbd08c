"""Writes a checkpoint as ONNX."""

import argparse
from pathlib import Path

import onnx
import torch
from compact import compact
from network import CellNetwork

SHIPPED = Path(__file__).parents[2] / "src/napari_ucm/detectors/cells/network.onnx"
OUTPUTS = ["fine", "coarse", "half", "quarter", "eighth", "early"]


def load(checkpoint: Path) -> CellNetwork:
    network = CellNetwork()
    network.load_state_dict(torch.load(checkpoint)["average"])
    return network


def export(network: CellNetwork, path: Path) -> None:
    torch.onnx.export(
        network.eval(),
        (torch.zeros(1, 3, 64, 64), torch.zeros(1, 4)),
        path,
        input_names=["image", "target"],
        output_names=OUTPUTS,
        dynamic_axes={name: {0: "n", 2: f"{name}_y", 3: f"{name}_x"} for name in ["image", *OUTPUTS]},
        opset_version=17,
        dynamo=False,
    )
    onnx.save(compact(onnx.load(path)), path)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint", type=Path)
    parser.add_argument("--to", type=Path, default=SHIPPED)
    arguments = parser.parse_args()
    export(load(arguments.checkpoint), arguments.to)
