//! Unity Catalog's securables, principals and privileges, stored in one SQLite database.
//!
//! Any process that can open the home directory acts as the admin. For every other principal,
//! [`Catalog::require_privileges`] checks each privilege, and storage is accessible only through the scoped locations that
//! this crate returns.

#![forbid(unsafe_code)]

mod alter;
mod audit;
mod create;
mod database;
mod grants;
mod paths;
mod principals;
mod scoped;
mod secrets;
mod securable;
mod unity;

pub use audit::AuditEntry;
pub use create::SecurableOptions;
pub use database::Catalog;
pub use grants::{Grant, Privilege};
pub use paths::{AccessMode, AuthorizedLocation, StatementCredential};
pub use principals::{ADMIN, PrincipalContext, Token};
pub use securable::{Securable, SecurableType};
