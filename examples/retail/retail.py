# %% [markdown]
# # Loading retail sales with COPY INTO and with Auto Loader
# Each store uploads one CSV file per day. On the second day the files gain a `coupon` column.
# One table is loaded with COPY INTO and one with Auto Loader. Run this from `examples/retail`.

# %%
import tempfile

import silt
from silt import dbutils
from silt.functions import col

spark = silt.session()
work_directory = tempfile.mkdtemp(prefix="retail-")
source_directory = f"{work_directory}/landing"
copy_into_table = f"delta.`{work_directory}/copy_into`"
auto_loader_table = f"delta.`{work_directory}/auto_loader`"
dbutils.fs.cp("day1", source_directory, recurse=True)

# %% [markdown]
# ## COPY INTO
# The table declares its types. `mergeSchema` adds new columns to it.

# %%
spark.sql(f"""
    CREATE TABLE {copy_into_table} (
        sale_id BIGINT, store STRING, sold_at TIMESTAMP, sku STRING, quantity INT, price DECIMAL(10,2))
""")
copy_statement = (
    f"COPY INTO {copy_into_table} FROM '{source_directory}' FILEFORMAT = CSV COPY_OPTIONS ('mergeSchema' = 'true')"
)
spark.sql(copy_statement).select("num_inserted_rows", "num_loaded_files").show()

# %% [markdown]
# ## Auto Loader
# It creates the table. It needs no checkpoint directory, because the table stores its own load history.


# %%
def run_auto_loader() -> None:
    (
        spark.readStream.format("cloudFiles")
        .option("cloudFiles.format", "csv")
        .option("cloudFiles.inferColumnTypes", True)
        .option("cloudFiles.schemaHints", "price DECIMAL(10,2)")
        .load(source_directory)
        .withColumn("total", col("quantity") * col("price"))
        .withColumn("file", col("_metadata.file_name"))
        .writeStream.trigger(availableNow=True)
        .start(f"{work_directory}/auto_loader")
        .awaitTermination()
    )


run_auto_loader()

# %% [markdown]
# ## The next day
# Both load only the new file, and both tables gain `coupon`.

# %%
dbutils.fs.cp("day2", source_directory, recurse=True)
spark.sql(copy_statement).select("num_inserted_rows", "num_loaded_files", "num_skipped_files").show()
run_auto_loader()
spark.table(auto_loader_table).select("sale_id", "sku", "total", "coupon", "file").orderBy("sale_id").show()

# %%
for table in copy_into_table, auto_loader_table:
    print(silt.sql(f"SELECT count(*) AS sales, count(coupon) AS coupons FROM {table}").one())
dbutils.fs.rm(work_directory, recurse=True)
