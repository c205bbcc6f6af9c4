"""Networks for raw tables, and their embeddings for other models. Only training needs PyTorch."""

from weald.neural.embedder import EntityEmbedder
from weald.neural.estimators import NetworkClassifier, NetworkRegressor

__all__ = ["EntityEmbedder", "NetworkClassifier", "NetworkRegressor"]
