"""Smaller ONNX files. The export scripts find this file with PYTHONPATH=training."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

LARGE_KERNEL = 50_000  # weights; these few kernels are most of the file, and bear 8 bits well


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
