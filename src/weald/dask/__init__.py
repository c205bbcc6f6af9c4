"""On a Dask cluster: `fit` grows a forest from a partitioned frame, and `predict` maps a model over one."""

from weald.errors import needing_extra

with needing_extra("dask"):
    from weald.dask.fitting import fit
    from weald.dask.predicting import predict

__all__ = ["fit", "predict"]
