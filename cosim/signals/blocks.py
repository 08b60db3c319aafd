"""Reads the numeric columns of a file that `TableWriter` wrote, in flat memory."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from cosim.signals.table import Table


def numeric_blocks(results: Path, units: Mapping[str, str] | None = None) -> Iterator[Table]:
    """A CSV file does not know its `units`."""
    from pyarrow import csv, parquet, types

    units = dict(units or {})
    with results.open("rb") as file:
        if results.suffix.lower() == ".parquet":
            stored = parquet.ParquetFile(file, pre_buffer=False)
            schema = stored.schema_arrow
            batches = stored.iter_batches(1 + (1 << 21) // len(schema), use_threads=False)
            units = {each.name: each.metadata[b"unit"].decode() for each in schema if each.metadata} | units
            names = schema.names
        else:
            import polars as pl

            from cosim.signals.escaping import unescaped

            options = csv.ReadOptions(block_size=4 << 20, use_threads=False), csv.ParseOptions(newlines_in_values=True)
            # With no spelling of null, a text column that starts out empty is still taken for text.
            batches = csv.open_csv(file, *options, csv.ConvertOptions(null_values=[]))
            schema = batches.schema
            names = unescaped(pl.Series(schema.names)).to_list()
        numeric = [position for position, each in enumerate(schema) if position and types.is_primitive(each.type)]
        for batch in batches:
            columns = {names[position]: batch[position].to_numpy(zero_copy_only=False) for position in numeric}
            yield Table(batch[0].to_numpy(), columns, units)
