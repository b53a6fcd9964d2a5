"""TFLite: the reader, the converters, the delegate and the writer."""
