"""Write the trained network as ONNX: python export.py WORK [TARGET]."""

import io
import sys
from pathlib import Path

import onnx
import torch
from compact import compact
from network import PickerNetwork
from torch import Tensor

from napari_ucm.detectors.clicks.builtin import NETWORK, PLANES, SIDE


class Inference(PickerNetwork):
    def forward(self, planes: Tensor) -> Tensor:
        return super().forward(planes)[0].sigmoid()


def export(work: Path, target: Path = NETWORK) -> None:
    network = Inference().eval()
    network.load_state_dict(torch.load(work / "checkpoint.pt")["states"][0])
    buffer = io.BytesIO()
    torch.onnx.export(
        network,
        (torch.zeros(1, PLANES, SIDE, SIDE),),
        buffer,
        input_names=["planes"],
        output_names=["chances"],
        opset_version=17,
        dynamo=False,
    )
    target.write_bytes(compact(onnx.load_from_string(buffer.getvalue())).SerializeToString())


if __name__ == "__main__":
    export(*map(Path, sys.argv[1:]))
