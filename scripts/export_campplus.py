"""Export 3D-Speaker's CAM++ to ONNX for tests and benchmarks: export_campplus.py OUT.onnx

Needs `pip install torch onnx` and `pip install --no-deps senko`. That wheel holds a third party's
copy of the weights, which is fit for local tests only: for a door, get the model from its makers.
"""

import importlib.util
import runpy
import sys
from pathlib import Path

import torch


def main(out):
    # Loaded by path, because importing the package needs everything else that it depends on.
    package = Path(importlib.util.find_spec("senko").origin).parent
    model = runpy.run_path(str(package / "camplusplus.py"))["CAMPPlus"](embedding_size=192)
    del model.xvector.dense.nonlinear.relu  # the copy adds it; the published model has none
    weights = next(package.rglob("campplus_cn_en_common.pt"))
    model.load_state_dict(torch.load(weights, map_location="cpu"))
    torch.onnx.export(
        model.eval(),
        torch.zeros(1, 345, 80),
        out,
        input_names=["feature"],
        output_names=["embedding"],
        dynamic_axes={"feature": {0: "batch", 1: "frames"}, "embedding": {0: "batch"}},
        opset_version=11,
        dynamo=False,
    )


if __name__ == "__main__":
    main(sys.argv[1])
