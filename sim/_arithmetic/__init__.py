"""The NPU's own arithmetic, as measured on the vendor's emulator: see docs/arithmetic.md."""
