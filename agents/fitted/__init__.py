"""The parts of FittedQ."""
