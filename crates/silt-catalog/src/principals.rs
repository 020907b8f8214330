//! Users, groups and access tokens.

use std::time::{Duration, UNIX_EPOCH};

use silt_types::{Error, ErrorClass, Result};

use crate::Catalog;
use crate::secrets::{compute_sha256, generate_random_bytes};

/// The name of the user that has every privilege.
pub const ADMIN: &str = "admin";
/// The group that contains every principal.
const ALL_USERS_GROUP: &str = "account users";
/// Keeps an expiry time within the range of `i64`.
const MAX_TOKEN_LIFETIME: Duration = Duration::from_secs(1000 * 365 * 86_400);

/// A principal and the groups that it is a member of.
#[derive(Clone, Debug)]
pub struct PrincipalContext {
    /// The principal's name, followed by those of its groups.
    names: Vec<String>,
}

/// The metadata of an access token.
pub struct Token {
    /// The public identifier by which the token is revoked.
    pub id: String,
    /// The user that the token authenticates.
    pub principal: String,
    /// Microseconds since the Unix epoch.
    pub created_at: i64,
    /// Microseconds since the Unix epoch, or `None` if it never expires.
    pub expires_at: Option<i64>,
}

impl PrincipalContext {
    /// Returns the context of the admin.
    pub fn admin() -> Self {
        Self {
            names: vec![ADMIN.into()],
        }
    }

    /// The principal's lower-case name.
    pub fn name(&self) -> &str {
        &self.names[0]
    }

    /// Returns `true` if the principal is [`ADMIN`].
    pub fn is_admin(&self) -> bool {
        self.name() == ADMIN
    }

    /// Returns `true` if `principal` is this principal or one of its groups.
    pub(crate) fn acts_as(&self, principal: &str) -> bool {
        self.names.iter().any(|name| name == principal)
    }

    /// Returns the error "only the admin may `action`", unless this is the admin.
    pub fn require_admin(&self, action: &str) -> Result<()> {
        if !self.is_admin() {
            return Err(Error::new(
                ErrorClass::PermissionDenied,
                format!("only the admin may {action}"),
            ));
        }
        Ok(())
    }
}

fn get_current_micros() -> i64 {
    UNIX_EPOCH
        .elapsed()
        .map_or(0, |elapsed| elapsed.as_micros() as i64)
}

fn generate_random_hex<const BYTE_COUNT: usize>() -> Result<String> {
    Ok(generate_random_bytes::<BYTE_COUNT>()?
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect())
}

impl Catalog {
    /// Returns `None` if there is no principal `name`.
    fn is_group(&self, name: &str) -> Result<Option<bool>> {
        let sql = "SELECT is_group FROM principals WHERE name = ?";
        Ok(self
            .query_rows(sql, [name.to_lowercase()], |row| row.get(0))?
            .pop())
    }

    /// Returns the stored name of the user or group `name`, which must exist.
    pub(crate) fn resolve_principal_name(&self, name: &str) -> Result<String> {
        Ok(self.resolve_principal(name, true)?.name().to_owned())
    }

    /// Returns the principal `name` with its direct and indirect groups. It must be a user unless `allows_group`.
    pub fn resolve_principal(&self, name: &str, allows_group: bool) -> Result<PrincipalContext> {
        if self
            .is_group(name)?
            .is_none_or(|is_group| is_group && !allows_group)
        {
            let expected = if allows_group {
                "user or group"
            } else {
                "user"
            };
            return Err(Error::new(
                ErrorClass::PrincipalNotFound,
                format!("there is no {expected} `{name}`"),
            )
            .with_hint("create it with CREATE USER or CREATE GROUP"));
        }
        let sql = "WITH RECURSIVE closure (name) AS
                (SELECT ? UNION SELECT group_name FROM members JOIN closure ON member = name)
            SELECT name FROM closure";
        let mut names = self.query_rows(sql, [name.to_lowercase()], |row| row.get(0))?;
        names.push(ALL_USERS_GROUP.into());
        Ok(PrincipalContext { names })
    }

    /// Creates a user or group. Returns `false` if `name` exists.
    pub fn create_principal(
        &self,
        caller: &PrincipalContext,
        name: &str,
        is_group: bool,
    ) -> Result<bool> {
        caller.require_admin("create users and groups")?;
        Ok(self.execute(
            "INSERT OR IGNORE INTO principals VALUES (?, ?)",
            (name.to_lowercase(), is_group),
        )? > 0)
    }

    /// Drops a user or group, and transfers its securables to the admin.
    ///
    /// It must not own a streaming table, which would then run as the admin.
    pub fn drop_principal(
        &self,
        caller: &PrincipalContext,
        name: &str,
        is_group: bool,
    ) -> Result<()> {
        caller.require_admin("drop users and groups")?;
        self.run_in_transaction(|| {
            let name = self.resolve_principal_name(name)?;
            if [ADMIN, ALL_USERS_GROUP].contains(&name.as_str())
                || self.is_group(&name)? != Some(is_group)
            {
                let expected = if is_group { "group" } else { "user" };
                return Err(Error::new(
                    ErrorClass::PrincipalNotFound,
                    format!("`{name}` is not a {expected} that can be dropped"),
                ));
            }
            let streaming_tables = self.query_securables(
                "owner = ? AND kind = 'TABLE' AND secret IS NOT NULL",
                [&name],
            )?;
            if let Some(table) = streaming_tables.first() {
                return Err(Error::new(
                    ErrorClass::NotEmpty,
                    format!("the streaming table {} runs as `{name}`", table.name),
                )
                .with_hint("drop it or change its owner first"));
            }
            self.execute(
                "UPDATE objects SET owner = ? WHERE owner = ?",
                [ADMIN, &name],
            )?;
            self.execute("DELETE FROM principals WHERE name = ?", [&name])?;
            Ok(())
        })
    }

    /// Adds `member` to `group`, or removes it if `is_member` is `false`.
    pub fn set_member(
        &self,
        caller: &PrincipalContext,
        group: &str,
        member: &str,
        is_member: bool,
    ) -> Result<()> {
        caller.require_admin("change groups")?;
        let group = self.resolve_principal_name(group)?;
        let member = self.resolve_principal_name(member)?;
        if self.is_group(&group)? != Some(true)
            || group == ALL_USERS_GROUP
            || member == ALL_USERS_GROUP
        {
            let message = format!("`{group}` is not a group that `{member}` can join or leave");
            return Err(Error::new(ErrorClass::PrincipalNotFound, message));
        }
        let sql = if is_member {
            "INSERT OR IGNORE INTO members VALUES (?, ?)"
        } else {
            "DELETE FROM members WHERE group_name = ? AND member = ?"
        };
        self.execute(sql, [group, member])?;
        Ok(())
    }

    /// Returns the name and direct members of each group if `are_groups` is set, and otherwise of each user.
    pub fn list_principals(
        &self,
        caller: &PrincipalContext,
        are_groups: bool,
    ) -> Result<Vec<(String, Vec<String>)>> {
        caller.require_admin("list users and groups")?;
        let names: Vec<String> = self.query_rows(
            "SELECT name FROM principals WHERE is_group = ? ORDER BY 1",
            [are_groups],
            |row| row.get(0),
        )?;
        let mut principals = Vec::new();
        for name in names {
            let members = self.query_rows(
                "SELECT member FROM members WHERE group_name = ? ORDER BY 1",
                [&name],
                |row| row.get(0),
            )?;
            principals.push((name, members));
        }
        Ok(principals)
    }

    /// Creates a token for `user`. Returns its metadata and its secret, of which only a hash is stored.
    pub fn create_token(
        &self,
        caller: &PrincipalContext,
        user: &str,
        lifetime: Option<Duration>,
    ) -> Result<(Token, String)> {
        caller.require_admin("create tokens")?;
        let secret = format!("silt_{}", generate_random_hex::<24>()?);
        let created_at = get_current_micros();
        let expires_at = lifetime
            .map(|lifetime| created_at + lifetime.min(MAX_TOKEN_LIFETIME).as_micros() as i64);
        let principal = self.resolve_principal(user, false)?.name().to_owned();
        let token = Token {
            id: generate_random_hex::<6>()?,
            principal,
            created_at,
            expires_at,
        };
        self.execute(
            "INSERT INTO tokens VALUES (?, ?, ?, ?, ?)",
            (
                &token.id,
                compute_sha256(&secret),
                &token.principal,
                created_at,
                expires_at,
            ),
        )?;
        Ok((token, secret))
    }

    /// Returns every token, including expired ones, oldest first.
    pub fn list_tokens(&self, caller: &PrincipalContext) -> Result<Vec<Token>> {
        caller.require_admin("list tokens")?;
        self.query_rows(
            "SELECT id, principal, created_at, expires_at FROM tokens ORDER BY created_at",
            [],
            |row| {
                Ok(Token {
                    id: row.get(0)?,
                    principal: row.get(1)?,
                    created_at: row.get(2)?,
                    expires_at: row.get(3)?,
                })
            },
        )
    }

    /// Revokes the token with this id, or all tokens of this user. Returns their number.
    pub fn revoke_tokens(&self, caller: &PrincipalContext, id_or_user: &str) -> Result<usize> {
        caller.require_admin("revoke tokens")?;
        let token_count = self.execute(
            "DELETE FROM tokens WHERE ? IN (id, principal)",
            [id_or_user.to_lowercase()],
        )?;
        if token_count == 0 {
            // The argument is omitted, because a user may have given the secret in place of the id.
            return Err(Error::new(
                ErrorClass::ObjectNotFound,
                "no token has that id or user",
            ));
        }
        Ok(token_count)
    }

    /// Returns the user of the token whose secret is `token`, or `None` if it is unknown or expired.
    pub fn authenticate(&self, token: &str) -> Result<Option<String>> {
        let sql = "SELECT principal FROM tokens WHERE hash = ? AND (expires_at IS NULL OR expires_at > ?)";
        Ok(self
            .query_rows(sql, (compute_sha256(token), get_current_micros()), |row| {
                row.get(0)
            })?
            .pop())
    }
}
