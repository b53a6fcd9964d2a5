"""What the TFLite, ONNX and Paddle front ends share."""
