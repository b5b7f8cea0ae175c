"""How many bits a weight may have for this CPU's integer products to be exact.

Without VNNI, x86 multiplies unsigned by signed bytes and adds each pair in 16 bits, where 2 * 255 * 127 does not
fit and is silently clipped. Weights of 7 bits always fit, and run as fast. The test is a product and not a CPU
flag, because what matters is the kernel that ONNX Runtime picks.
"""

from pathlib import Path

import numpy as np

from speechconf.engines.ort.session import open_session
from speechconf.system.atomic import new_file

PORTABLE_BITS = 7
_SIZE = 64


def exact_weight_bits(test_graph: Path) -> int:
    """`test_graph` is where the product's graph is kept, since making it means importing onnx."""
    if not (test_graph.is_file() and test_graph.stat().st_size):
        with new_file(test_graph) as file:
            file.buffer.write(_largest_product())
    (product,) = open_session(test_graph).run(None, {"x": np.full((_SIZE, _SIZE), 255, np.uint8)})
    return 8 if (product == _SIZE * 255 * 127).all() else PORTABLE_BITS


def _largest_product() -> bytes:
    from onnx import TensorProto, helper, numpy_helper

    graph = helper.make_graph(
        [helper.make_node("MatMulInteger", ["x", "weight"], ["y"])],
        "saturation",
        [helper.make_tensor_value_info("x", TensorProto.UINT8, [_SIZE, _SIZE])],
        [helper.make_tensor_value_info("y", TensorProto.INT32, [_SIZE, _SIZE])],
        [numpy_helper.from_array(np.full((_SIZE, _SIZE), 127, np.int8), "weight")],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8).SerializeToString()
