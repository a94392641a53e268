"""Classifies the test photos with the ONNX file, and with neither PyTorch nor Levin."""

from pathlib import Path

import numpy as np
import onnxruntime
from PIL import Image

session = onnxruntime.InferenceSession("trained.onnx")

hits = []
for label, folder in enumerate(sorted(Path("photos/test").iterdir())):
    pixels = np.stack([Image.open(path) for path in folder.glob("*.png")])
    (logits,) = session.run(None, {"images": pixels[:, None].astype(np.float32) / 255})
    hits.extend(logits.argmax(1) == label)

print(f"onnx_accuracy  {np.mean(hits):.4f}")
