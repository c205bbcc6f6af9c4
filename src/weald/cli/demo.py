"""`weald demo`: the main job, on a table that needs no download."""

import tempfile
from pathlib import Path
from typing import Annotated

from typer import Option

from weald.cli.fit import fit
from weald.cli.messages import say


def demo(
    rows: Annotated[int, Option(min=100, metavar="COUNT", help="The size of the table.")] = 20_000,
    save: Annotated[
        str | None, Option(metavar="FILE", help="Keep the table, to try other commands on.")
    ] = None,
) -> None:
    """Fit a forest to a generated table and show its score."""
    import weald

    with tempfile.TemporaryDirectory() as folder:
        file = save or str(Path(folder, "auctions.csv"))
        weald.write_table(weald.sample_table(rows), file)
        say(f"Generated {rows:,} made-up auctions of used machines, with text, dates and missing values.")
        say(f"$ weald fit {save or 'auctions.csv'} --target price --log-target --time sold --ignore buyer")
        fit(file, "price", log_target=True, time="sold", ignore=["buyer"])
