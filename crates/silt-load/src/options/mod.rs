//! The options that select files and control a load. The reader's options are declared in `silt-formats`.

mod parse;
mod registry;
mod values;

pub use registry::render_options_page;
pub use values::{CleanSource, LoadOptions};
pub(crate) use values::{OnModified, RawReaderOptions, SchemaEvolutionMode};
