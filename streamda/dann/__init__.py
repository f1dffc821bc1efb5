"""DANN fine-tuning, and models as ONNX."""
