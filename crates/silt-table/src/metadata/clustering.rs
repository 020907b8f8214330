//! The metadata domain of a clustered table.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// The configuration of the `delta.clustering` domain.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ClusteringDomain {
    /// The path of each clustering column, as physical names.
    #[serde(rename = "clusteringColumns")]
    pub column_paths: Vec<Vec<String>>,
    /// Fields of other engines, which RESTORE preserves.
    #[serde(flatten)]
    other_fields: Map<String, Value>,
}

impl ClusteringDomain {
    pub(crate) const NAME: &str = "delta.clustering";

    /// Creates the domain for the columns at `column_paths`.
    pub fn new(column_paths: Vec<Vec<String>>) -> Self {
        Self {
            column_paths,
            other_fields: Map::new(),
        }
    }
}
