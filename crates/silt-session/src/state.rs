//! The session state that statements change. It can be copied to another session.

use std::collections::BTreeMap;

use silt_types::text::Zone;

use crate::Session;
use crate::execute::view::View;

/// The results of USE, SET and temporary views.
#[derive(Clone)]
pub struct SessionState {
    /// The current catalog and schema.
    pub(crate) namespace: [String; 2],
    pub(crate) time_zone: Zone,
    /// The Hadoop credential settings, by setting name.
    pub(crate) credential_settings: BTreeMap<String, String>,
    pub(crate) views: BTreeMap<String, View>,
}

impl SessionState {
    /// Applies the differences from `before` to `after`, and keeps concurrent changes to other entries.
    pub fn merge_changes(&mut self, before: &Self, after: Self) {
        if after.namespace != before.namespace {
            self.namespace = after.namespace;
        }
        if after.time_zone != before.time_zone {
            self.time_zone = after.time_zone;
        }
        merge_entries(
            &mut self.credential_settings,
            &before.credential_settings,
            after.credential_settings,
        );
        merge_entries(&mut self.views, &before.views, after.views);
    }
}

fn merge_entries<T: PartialEq>(
    entries: &mut BTreeMap<String, T>,
    before: &BTreeMap<String, T>,
    after: BTreeMap<String, T>,
) {
    entries.extend(
        after
            .into_iter()
            .filter(|(key, value)| before.get(key) != Some(value)),
    );
}

impl Session {
    /// Returns a copy of the session's state.
    pub fn clone_state(&self) -> SessionState {
        self.state.clone()
    }

    /// Replaces the session's state.
    pub fn set_state(&mut self, state: SessionState) {
        self.state = state;
    }
}
