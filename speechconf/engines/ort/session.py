"""The files of an exported model, and how ONNX Runtime opens them."""

from contextlib import suppress
from functools import cache
from pathlib import Path

import onnxruntime as ort

from speechconf.store import hub

WEIGHTS, ENCODER, PREDICTOR, JOINT = hub.ONNX_WEIGHTS, "encoder.onnx", "predictor.onnx", "joint.onnx"
# The encoder again, cut into consecutive parts that share its weights file.
STAGES = "stage-*.onnx"
# The input of a stage that works frame by frame, and so takes several utterances end to end.
FRAMES = "frames"
# Only the pages in use count. An arena that starts small grows by regions, whose free space can never be joined.
_ARENA_BYTES = 128 * 2**20


@cache
def _set_up_runtime() -> None:
    ort.disable_telemetry_events()  # The variable is read on import, which the program around us may have done.
    # One arena: each of the dozens of stages would otherwise keep, and keep evicting, scratch memory of its own.
    memory = ort.OrtMemoryInfo("Cpu", ort.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, ort.OrtMemType.DEFAULT)
    with suppress(RuntimeError):  # The program around us has registered one, which serves as well.
        ort.create_and_register_allocator(memory, ort.OrtArenaCfg({"initial_chunk_size_bytes": _ARENA_BYTES}))


def open_session(
    graph: Path | bytes, threads: int = 1, *, shapes_repeat: bool = False, single_use: bool = False
) -> ort.InferenceSession:
    """Open a graph.

    With `shapes_repeat` it keeps a memory plan for each input shape, which is faster but never forgotten.
    With `single_use` it reads the weights where they lie, since packing a copy takes longer than one run gains.
    """
    _set_up_runtime()
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    options.enable_mem_pattern = shapes_repeat
    options.log_severity_level = 3
    options.add_session_config_entry("session.use_env_allocators", "1")
    options.add_session_config_entry("session.force_spinning_stop", "1")
    options.add_session_config_entry("session.prepack.enable_parallel", "1")
    options.add_session_config_entry("session.disable_prepacking", str(int(single_use)))
    # The fused operator is ten times as slow as the sum and the norm that it replaces.
    disabled = ["SkipLayerNormFusion"]
    return ort.InferenceSession(graph, options, ["CPUExecutionProvider"], disabled_optimizers=disabled)
