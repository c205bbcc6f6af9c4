"""Making ensembles out of trees: bags, forests and the choices of fitting."""
