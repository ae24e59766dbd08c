"""Write the trained network as ONNX, with its weights stored compactly."""

import io
from pathlib import Path

import onnx
import torch
from compact import compact
from network import PhotoNetwork
from torch import Tensor, nn

SHIPPED = Path(__file__).parents[2] / "src/napari_ucm/detectors/photo/network.onnx"


class Inference(nn.Module):
    def __init__(self, network: PhotoNetwork) -> None:
        super().__init__()
        self.network = network

    def forward(self, rgb: Tensor) -> tuple[Tensor, ...]:
        outputs = self.network(rgb)
        return outputs["contours"].sigmoid(), outputs["tangent"], outputs["embedding"]


def export(work: Path, target: Path) -> None:
    network = PhotoNetwork().eval()
    average = torch.load(work / "checkpoint.pt")["average"]
    network.load_state_dict(
        {name.removeprefix("module."): value for name, value in average.items() if name != "n_averaged"}
    )
    buffer, outputs = io.BytesIO(), ["contours", "tangent", "embedding"]
    sizes = {name: {2: f"{name}_height", 3: f"{name}_width"} for name in ("rgb", *outputs)}
    torch.onnx.export(
        Inference(network).eval(),
        (torch.zeros(1, 3, 64, 64),),
        buffer,
        input_names=["rgb"],
        output_names=outputs,
        dynamic_axes=sizes,
        opset_version=17,
        dynamo=False,
    )
    target.write_bytes(compact(onnx.load_from_string(buffer.getvalue())).SerializeToString())
