"""Writes a checkpoint as ONNX, and reads such a file back to train on from it."""

import argparse
from pathlib import Path

import onnx
import torch
from compact import compact
from network import CellNetwork
from onnx import numpy_helper
from torch import Tensor, nn

SHIPPED = Path(__file__).parents[2] / "src/napari_ucm/detectors/cells/network.onnx"
OUTPUTS = ["fine", "coarse", "half", "quarter", "eighth", "early"]


def load(checkpoint: Path) -> CellNetwork:
    network = CellNetwork()
    network.load_state_dict(torch.load(checkpoint)["average"])
    return network


def recover(path: Path, image: Tensor, target: Tensor) -> CellNetwork:
    """The file has each normalisation folded into its kernel. They are parted again on this batch."""
    graph, network = onnx.load(path).graph, CellNetwork().eval()
    values = {weight.name: torch.tensor(numpy_helper.to_array(weight)) for weight in graph.initializer}
    for node in graph.node:
        if node.op_type == "Identity" and node.input[0] in values:
            values[node.output[0]] = values[node.input[0]]
    products = [node for node in graph.node if node.op_type == "MatMul"]
    for layer, node in zip((network.target2, network.target3), products, strict=True):
        layer.weight.data = values[node.input[1]].T.contiguous()
    stored = iter(node.input[1:] for node in graph.node if node.op_type == "Conv")  # in the order of use
    folded = []

    def take_kernel(layer: nn.Conv2d, _: object) -> None:
        if (names := next(stored, None)) is None:  # the first release has no judge
            return
        name, bias = names
        kernel = values[name] if name in values else values[f"{name}/stored"] * values[f"{name}/step"]
        if layer.bias is None:
            lengths = kernel.flatten(1).norm(dim=1) + 1e-12
            folded.append((lengths, values[bias]))
            layer.weight.copy_(kernel / lengths[:, None, None, None])
        else:
            layer.weight.copy_(kernel), layer.bias.copy_(values[bias])

    def take_norm(norm: nn.BatchNorm2d, inputs: tuple[Tensor]) -> None:
        if folded:
            lengths, bias = folded.pop()
            norm.running_var, norm.running_mean = torch.var_mean(inputs[0], (0, 2, 3))
            norm.weight.copy_(lengths * (norm.running_var + norm.eps).sqrt())
            norm.bias.copy_(bias + lengths * norm.running_mean)

    takers = {nn.Conv2d: take_kernel, nn.BatchNorm2d: take_norm}
    hooks = [m.register_forward_pre_hook(takers[type(m)]) for m in network.modules() if type(m) in takers]
    with torch.no_grad():
        network(image, target)
    for hook in hooks:
        hook.remove()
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
