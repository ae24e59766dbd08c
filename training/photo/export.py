"""Write the trained network as ONNX, with its weights stored compactly."""

import io
from pathlib import Path

import numpy as np
import onnx
import torch
from network import PhotoNetwork
from onnx import TensorProto, helper, numpy_helper
from torch import Tensor, nn

SHIPPED = Path(__file__).parents[2] / "src/napari_ucm/detectors/photo/network.onnx"
LARGE_KERNEL = 50_000  # weights; these few kernels are most of the file, and bear 8 bits well


class Inference(nn.Module):
    def __init__(self, network: PhotoNetwork) -> None:
        super().__init__()
        self.network = network

    def forward(self, rgb: Tensor) -> tuple[Tensor, ...]:
        outputs = self.network(rgb)
        return outputs["contours"].sigmoid(), outputs["tangent"], outputs["embedding"]


def compact(model: onnx.ModelProto) -> onnx.ModelProto:
    """Store kernels as int8 or float16. onnxruntime turns them back into float32 as it loads."""
    graph, decoding = model.graph, []
    for weight in [weight for weight in graph.initializer if len(weight.dims) == 4 and weight.dims[0] > 1]:
        values, name = numpy_helper.to_array(weight), weight.name
        step = np.abs(values).max(axis=(1, 2, 3), keepdims=True).clip(1e-20)
        if values.size > LARGE_KERNEL:
            step = step / 127
            stored = np.rint(values / step).astype(np.int8)
        else:
            stored = (values / step).astype(np.float16)
        graph.initializer.remove(weight)
        graph.initializer.extend(
            [numpy_helper.from_array(stored, f"{name}/stored"), numpy_helper.from_array(step, f"{name}/step")]
        )
        decoding.append(helper.make_node("Cast", [f"{name}/stored"], [f"{name}/float"], to=TensorProto.FLOAT))
        decoding.append(helper.make_node("Mul", [f"{name}/float", f"{name}/step"], [name]))
    nodes = [*decoding, *graph.node]
    graph.ClearField("node")
    graph.node.extend(nodes)
    onnx.checker.check_model(model)
    return model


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
