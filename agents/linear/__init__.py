"""What LSPI and BRMPI share."""
