"""Float rewrites that suit the NPU. They change no result, and run before quantizing."""
