"""Hold a quantized model against its source."""
