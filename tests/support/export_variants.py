"""Variants of a Huawei export that must parse to the same samples."""

import polars as pl

from data_contracts.signals.recording import CHANNELS
from tests.support.exports import format_tsv

TIMES = pl.col("ACC_TIME", "GYRO_TIME")
COUNTS = pl.col([name.upper() for name in CHANNELS])


def transform_lines(transform):
    """Return a formatter that applies `transform(header, rows)` to the lines of a table."""

    def format_table(table):
        header, *rows = format_tsv(table).splitlines()
        return "\n".join(transform(header, rows)) + "\n"

    return format_table


def group_into_packets(table):
    return table.with_columns(TIMES.first() + (TIMES - TIMES.first()) // 100 * 100)


EQUIVALENT_EXPORT_VARIANTS = {
    "clean": format_tsv,
    "byte-order mark": lambda table: "\ufeff" + format_tsv(table),
    "UTF-16": lambda table: format_tsv(table).encode("utf-16"),
    "CRLF": lambda table: format_tsv(table).replace("\n", "\r\n"),
    "CR": lambda table: format_tsv(table).replace("\n", "\r"),
    "commas": lambda table: table.write_csv(),
    "semicolons and spaces": lambda table: format_tsv(table).replace("\t", " ; "),
    "decimal commas": lambda table: table.cast(float).write_csv(separator=";", decimal_comma=True),
    "quoted": lambda table: table.write_csv(quote_style="always"),
    "quoted separators": lambda table: table.select(pl.lit("a, b"), pl.all()).write_csv(),
    "inch marks": transform_lines(lambda header, rows: [header + "\tsize", *(row + '\t5" watch' for row in rows)]),
    "unbalanced quotes": transform_lines(lambda header, rows: [header + "\ta\tb", *(row + '\t5"\t"' for row in rows)]),
    "header case": transform_lines(lambda header, rows: [header.lower().replace("_", " "), *rows]),
    "truncated header": lambda table: format_tsv(table).replace("GYRO_Z", "GYRO_"),
    "column order": lambda table: format_tsv(table.select(reversed(table.columns))),
    "no gyroscope clock": lambda table: format_tsv(table.drop("GYRO_TIME")),
    "unset gyroscope clock": lambda table: format_tsv(table.with_columns(GYRO_TIME=0)),
    "titles": lambda table: "Export of 2 March\n\n" + format_tsv(table),
    "a title that names columns": lambda table: "# sensors,acc_x,acc_y,acc_z\n" + format_tsv(table),
    "blank padding": lambda table: format_tsv(table) + "0\t\t\t\t\t\t\t\t\n" * 3000,
    "empty rows": transform_lines(lambda header, rows: [header, *(f"{row}\n\n\t\t" for row in rows)]),
    "repeated headers": transform_lines(lambda header, rows: [f"{header}\n{row}" for row in rows]),
    "padding": lambda table: format_tsv(table) + "0\t0\t0\t0\t0\t0\t0\t0\t0\n" * 3000,
    "no final newline": lambda table: format_tsv(table).rstrip(),
    "truncated last line": transform_lines(lambda header, rows: [header, *rows, rows[0][:20]]),
    "malformed lines": transform_lines(lambda header, rows: [header, *rows[:50], 'x"y', '"\x00\ufffd\t3', *rows[50:]]),
    "unsigned": lambda table: format_tsv(table.with_columns(COUNTS % 65536)),
    "packets": lambda table: format_tsv(group_into_packets(table)),
    "out of order": lambda table: format_tsv(pl.concat([table[:100], table[110:900], table[100:110], table[900:]])),
    "newest first": lambda table: format_tsv(table.reverse()),
    "duplicate block": lambda table: format_tsv(pl.concat([table[:4000], table[1003:]])),
    "all packets duplicated": lambda table: format_tsv(
        group_into_packets(pl.concat([table, table])).sort("ACC_TIME", maintain_order=True)
    ),
    "some packets duplicated": lambda table: format_tsv(group_into_packets(pl.concat([table[:4000], table[1003:]]))),
    "timestamp outliers": lambda table: format_tsv(
        pl.concat([table[:1].with_columns(TIMES - 9**12), table, table[:1].with_columns(TIMES * 9)])
    ),
}
