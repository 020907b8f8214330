//! Marks synthetic files as loaded, to measure a large ledger: `generate_ledger TABLE SOURCE COUNT`.

use silt_storage::{Location, StorageOptions};
use silt_table::ledger::{Entry, Status};
use silt_table::{DeltaTable, Operation};
use silt_types::{FileMeta, Result};

fn main() -> Result<()> {
    let [table_path, source_path, file_count] = &std::env::args().skip(1).collect::<Vec<_>>()[..]
    else {
        panic!("usage: generate_ledger TABLE SOURCE COUNT")
    };
    let file_count = file_count.parse().expect("COUNT must be an integer");
    let source_url = Location::canonicalize(source_path)?;
    let mut table = DeltaTable::open(&Location::parse(table_path, &StorageOptions::default())?)?;
    table.commit_with_retry(None, |snapshot| {
        let mut rng = fastrand::Rng::with_seed(1);
        let entries = (0..file_count).map(|index| {
            let url = source_url.join(&format!("{index:09}-{:08x}.json", rng.u32(..)));
            let file = FileMeta {
                url,
                size: 1,
                ..FileMeta::default()
            };
            Ok(Entry::new(
                file,
                Status::Marked,
                snapshot.clock().now_micros(),
            ))
        });
        let mut transaction = snapshot.begin_transaction(Operation::CopyInto);
        transaction.set_ledger_update(
            snapshot
                .get_ledger()?
                .prepare_sorted_update(file_count, entries)?,
        );
        Ok(Some(transaction))
    })?;
    Ok(())
}
