//! What each fuzz target checks. `scripts/fuzz` runs them, and the test here replays `.fuzz/inputs`.

#![forbid(unsafe_code)]

mod languages;
mod readers;

pub use languages::{glob, message, pattern, sql};
pub use readers::{csv, json, xml};

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

    #[test]
    fn seed_and_regression_inputs_pass() {
        // silt turns a panic into an error, which must not hide one here.
        static HAS_PANICKED: AtomicBool = AtomicBool::new(false);
        let default_hook = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            HAS_PANICKED.store(true, SeqCst);
            default_hook(panic);
        }));
        let checks: [fn(&[u8]); _] = [
            super::csv,
            super::json,
            super::xml,
            super::sql,
            super::glob,
            super::pattern,
            super::message,
        ];
        for (name, check) in ["csv", "json", "xml", "sql", "glob", "pattern", "message"]
            .into_iter()
            .zip(checks)
        {
            for input in
                std::fs::read_dir(format!("{}/inputs/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
            {
                let path = input.unwrap().path();
                check(&std::fs::read(&path).unwrap());
                assert!(!HAS_PANICKED.load(SeqCst), "{}", path.display());
            }
        }
    }
}
