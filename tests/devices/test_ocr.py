import os
import subprocess
import sys

# Records the variable at the moment ONNX Runtime is first looked for, and stops there.
PROBE = """
import os, sys
import numpy as np
from corneafed.devices.ocr import read_lines

class Watch:
    def find_spec(self, name, *_):
        if name == "onnxruntime":
            sys.exit(f"disabled: {os.environ.get('ORT_DISABLE_TELEMETRY')}")

assert "onnxruntime" not in sys.modules
sys.meta_path.insert(0, Watch())
read_lines([np.zeros((9, 9), np.uint8)], "0", width=48)
"""


def test_telemetry_is_off_before_onnx_runtime_is_imported():
    environment = {k: v for k, v in os.environ.items() if k != "ORT_DISABLE_TELEMETRY"}
    probe = subprocess.run([sys.executable, "-c", PROBE], env=environment, capture_output=True)
    assert probe.stderr.strip() == b"disabled: 1"
