"""A seeded fuzzer of the parsers and of `load`. `make fuzz` runs it under AddressSanitizer."""
