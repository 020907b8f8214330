//! The columns that an expression can reference, in nested scopes.

use silt_types::{Error, ErrorClass, Result, find_nearest_name, is_same_name};

use crate::expr::Expr;

/// A named value in a scope.
#[derive(Clone)]
pub struct Field {
    /// The table's alias, or the parts of its name.
    pub qualifier: Vec<String>,
    pub name: String,
    pub value: Expr,
    pub visibility: Visibility,
}

/// How a field can be referenced.
#[derive(Clone, Copy, PartialEq)]
pub enum Visibility {
    Visible,
    /// One input's key in a join with USING. It can be referenced only with a qualifier.
    Qualified,
    /// Excluded from `*`, and shadowed by any other column of its name.
    Hidden,
}

/// The origin of a scope's fields.
#[derive(Clone, Copy, PartialEq)]
pub enum ScopeKind {
    /// The columns of a FROM clause, which `*` expands to.
    Input,
    /// The output of a SELECT, which ORDER BY and HAVING prefer, except inside an aggregate.
    Output,
    /// Lambda parameters and lateral column aliases.
    Local,
}

/// A list of fields, inside an enclosing scope.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    fields: &'a [Field],
    role: ScopeKind,
    outer: Option<&'a Scope<'a>>,
}

impl Field {
    /// Creates a visible field without a qualifier.
    pub fn new(name: &str, value: Expr) -> Self {
        Self {
            qualifier: Vec::new(),
            name: name.to_owned(),
            value,
            visibility: Visibility::Visible,
        }
    }

    /// Returns `true` if `qualifier` is a suffix of this field's qualifier.
    pub fn matches_qualifier(&self, qualifier: &[String]) -> bool {
        qualifier.len() <= self.qualifier.len()
            && qualifier
                .iter()
                .rev()
                .zip(self.qualifier.iter().rev())
                .all(|(a, b)| is_same_name(a, b))
    }
}

impl<'a> Scope<'a> {
    /// The scope with no fields and no outer scope.
    pub const EMPTY: Scope<'static> = Scope {
        fields: &[],
        role: ScopeKind::Input,
        outer: None,
    };

    /// Returns a scope with `fields` inside this one.
    pub fn with_fields(&'a self, fields: &'a [Field], role: ScopeKind) -> Self {
        Self {
            fields,
            role,
            outer: Some(self),
        }
    }

    fn iter_layers(&self) -> impl Iterator<Item = &Scope<'a>> {
        std::iter::successors(Some(self), |scope| scope.outer)
    }

    /// Returns the fields of the innermost FROM clause.
    pub fn get_input_fields(&self) -> &'a [Field] {
        self.iter_layers()
            .find(|layer| layer.role == ScopeKind::Input)
            .map_or(&[], |layer| layer.fields)
    }

    /// Returns the hidden input column `name`, even if a visible column shadows it.
    pub fn find_hidden_column(&self, name: &str) -> Option<Expr> {
        let field = self
            .get_input_fields()
            .iter()
            .find(|field| field.visibility == Visibility::Hidden && field.name == name);
        field.map(|field| field.value.clone())
    }

    /// Returns the column that `a.b.c` starts with, and the number of parts that name it.
    pub fn find_column(
        &self,
        parts: &[String],
        prefers_input: bool,
    ) -> Result<Option<(Expr, usize)>> {
        let is_deferred = |layer: &&Scope| prefers_input && layer.role == ScopeKind::Output;
        for layer in self
            .iter_layers()
            .filter(|layer| !is_deferred(layer))
            .chain(self.iter_layers().filter(is_deferred))
        {
            for part_count in (1..=parts.len().min(4)).rev() {
                match find_field(
                    layer.fields,
                    &parts[..part_count - 1],
                    &parts[part_count - 1],
                ) {
                    Ok(Some(field)) => return Ok(Some((field.value.clone(), part_count))),
                    // If two output columns have the same name, the name refers to the input column.
                    Err(ambiguity) if layer.role != ScopeKind::Output => return Err(ambiguity),
                    _ => {}
                }
            }
        }
        Ok(None)
    }

    /// Creates the error for a name that matches no column.
    pub fn create_unresolved_error(&self, parts: &[String]) -> Error {
        let names: Vec<_> = self
            .iter_layers()
            .flat_map(|layer| layer.fields)
            .map(|field| field.name.as_str())
            .collect();
        let hint = match parts
            .last()
            .and_then(|name| find_nearest_name(name, names.iter().copied()))
        {
            Some(name) => format!("did you mean `{name}`?"),
            None if names.is_empty() => {
                "no columns are in scope; a string literal needs quotes".into()
            }
            None => format!(
                "the columns include `{}`",
                names[..names.len().min(20)].join("`, `")
            ),
        };
        Error::new(
            ErrorClass::UnresolvedColumn,
            format!("there is no column `{:.200}`", parts.join(".")),
        )
        .with_hint(hint)
    }
}

/// Returns the field `qualifier.name`, preferring visible fields. Fails if the name is ambiguous.
pub fn find_field<'f>(
    fields: &'f [Field],
    qualifier: &[String],
    name: &str,
) -> Result<Option<&'f Field>> {
    let named: Vec<_> = fields
        .iter()
        .filter(|field| is_same_name(&field.name, name) && field.matches_qualifier(qualifier))
        .collect();
    let is_preferred = |field: &&Field| field.visibility == Visibility::Visible;
    let has_preferred = named.iter().any(is_preferred);
    let mut candidates = named
        .into_iter()
        .filter(|field| is_preferred(field) == has_preferred);
    let first = candidates.next();
    if first.is_some_and(|first| candidates.any(|other| other.value != first.value)) {
        return Err(Error::new(
            ErrorClass::AmbiguousReference,
            format!("more than one column is named `{name}`"),
        )
        .with_hint("qualify it with its table's name or alias"));
    }
    Ok(first)
}
