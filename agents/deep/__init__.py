"""The parts of DeepSSB. Only `arena` and `responder` import Stable-Baselines3 and torch."""
