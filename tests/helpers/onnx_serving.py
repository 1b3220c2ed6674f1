"""Runs an exported model in ONNX Runtime."""

import onnx
import onnxruntime as runtime
import pandas as pd


def serve(model):
    proto = model.to_onnx()
    onnx.checker.check_model(proto, full_check=True)
    options = runtime.SessionOptions()
    options.intra_op_num_threads = 2
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return runtime.InferenceSession(proto.SerializeToString(), options)


def feed(session, X):
    if not isinstance(X, pd.DataFrame):
        return {"X": X}
    return {
        entry.name: X[[entry.name]].astype(object).fillna("").astype(str).to_numpy(object)
        if entry.type == "tensor(string)"
        else X[[entry.name]].astype(float).to_numpy()
        for entry in session.get_inputs()
    }
