"""Writes the files of this folder with PyArrow, DuckDB and Spark. The data is invented."""

import shutil
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import SparkSession

duckdb.sql("""copy (select 11::decimal(38,9) user_id, unnest([7, 2.5])::decimal(38,9) item_id) to 'decimal_ids.parquet'""")
duckdb.sql("""copy (select 'u' user_id, [{'item': 4, 'ts': 5}, {'item': 9, 'ts': 6}] history) to 'struct_lists.csv'""")
duckdb.sql("""copy (select 'u' user_id, ['Mug, red', 'Ann''s', 'Cup (big)', null] items) to 'text_lists.csv'""")

pq.write_table(
    pa.table({
        "user_id": pa.array([b"\x20\x00\x00\x41", b"\x00\x00\x41\x20", b"ABCD"], pa.binary(4)),
        "item_id": [b"\xff\x01", b"\x09\xfe", b"\x0a"],
        "name": [b"Mug", b"Caf\xc3\xa9", None],
    }),
    "binary_ids.parquet",
)
pq.write_table(
    pa.table({"user": list("uvwxy"), "items": [[1], [], [2, 3], [4], None]}),
    "small_v2_pages.parquet", data_page_version="2.0", data_page_size=1, write_batch_size=1,
)

spark = SparkSession.builder.master("local[1]").config("spark.ui.enabled", "false").config("spark.driver.host", "127.0.0.1").getOrCreate()
orders = spark.sql("""
    select * from values ('u', 'b', '12", red', date '1970-01-03'), ('u', 'a', 'Best "dad" \\\\ mug', date '1970-01-02')
    as t(user_id, item_id, name, date)""").coalesce(1)
for folder in ("spark_csv", "spark_lz4"):
    shutil.rmtree(folder, ignore_errors=True)
orders.write.partitionBy("date").option("header", True).csv("spark_csv")
orders.write.partitionBy("date").option("compression", "lz4").parquet("spark_lz4")
spark.stop()
# Shorter names keep a checkout within Windows's limit on paths.
for checksum in list(Path().glob("spark_*/**/.*.crc")):
    checksum.unlink()
for part in list(Path().glob("spark_*/*/part-*")):
    part.rename(part.with_name("part-0" + part.suffix))
