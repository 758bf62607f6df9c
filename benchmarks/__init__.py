"""Speed, memory and quality, each beside its peer or baseline. Run python -m benchmarks."""
