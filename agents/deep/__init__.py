"""The parts of DeepSSB and DeepMinimax. `oracle`, `response_env` and `regression` import torch."""
