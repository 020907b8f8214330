//! Function signatures, in the notation that the manual prints.
//!
//! In `string, int=1, string... -> array<string>`, `=` introduces a default, `?` marks an optional
//! parameter, `...` a variadic one, and a capital letter is a type variable.

use std::collections::HashMap;

use silt_types::lexer::Lexer;
use silt_types::{SqlType, ddl};

use crate::{decimal, types};

/// Explains the type variables, for the manual and for error hints.
pub const TYPE_VARIABLE_LEGEND: &str = "`T`, `K` and `V` are any types, `N` a number, `I` an integer, `D` a decimal, \
                                        `S` a timestamp with or without a zone, and `B` a string or binary";

/// A parsed signature.
pub struct Signature {
    parameters: Vec<&'static str>,
    result_pattern: &'static str,
}

/// The result of matching a call's argument types against a signature.
pub struct SignatureMatch {
    /// The type that each argument is cast to.
    pub parameter_types: Vec<SqlType>,
    /// The SQL of the default of each omitted argument.
    pub defaults: Vec<&'static str>,
    /// The result type, with its type variables substituted.
    pub result_type: SqlType,
}

type TypeVariables = HashMap<&'static str, SqlType>;

impl SignatureMatch {
    /// Returns `true` if an argument other than an untyped NULL needs an implicit cast.
    pub fn requires_cast(&self, arg_types: &[&SqlType]) -> bool {
        self.parameter_types
            .iter()
            .zip(arg_types)
            .any(|(target, &source)| target != source && *source != SqlType::Void)
    }
}

impl Signature {
    /// Splits `notation` into its parameters and its result.
    pub fn parse(notation: &'static str) -> Self {
        let (parameters, result_pattern) = notation.rsplit_once("-> ").unwrap_or((notation, ""));
        let parameters = parameters
            .trim_end()
            .split(", ")
            .filter(|parameter| !parameter.is_empty())
            .collect();
        Self {
            parameters,
            result_pattern,
        }
    }

    /// Returns `true` if a call can have `arg_count` arguments.
    pub fn accepts_arg_count(&self, arg_count: usize) -> bool {
        let required_count = self
            .parameters
            .iter()
            .filter(|parameter| !parameter.contains(['=', '?']) && !parameter.ends_with("..."))
            .count();
        let is_variadic = self
            .parameters
            .last()
            .is_some_and(|parameter| parameter.ends_with("..."));
        arg_count >= required_count && (is_variadic || arg_count <= self.parameters.len())
    }

    /// Matches `arg_types`, whose count the signature must accept. Returns `None` if an argument
    /// cannot be implicitly cast to its parameter's type.
    pub fn match_types(&self, arg_types: &[&SqlType]) -> Option<SignatureMatch> {
        let mut variables = TypeVariables::new();
        for (index, arg_type) in arg_types.iter().enumerate() {
            infer_variables(self.get_type_pattern(index), arg_type, &mut variables)?;
        }
        let mut parameter_types = Vec::with_capacity(arg_types.len());
        for (index, &arg_type) in arg_types.iter().enumerate() {
            parameter_types.push(match self.get_type_pattern(index) {
                "any" => arg_type.clone(),
                pattern => substitute_variables(pattern, &variables)
                    .filter(|target| types::can_cast_implicitly(arg_type, target))?,
            });
        }
        let omitted_parameters = self.parameters.iter().skip(arg_types.len());
        Some(SignatureMatch {
            parameter_types,
            defaults: omitted_parameters
                .filter_map(|parameter| Some(parameter.split_once('=')?.1))
                .collect(),
            result_type: substitute_variables(self.result_pattern, &variables)
                .unwrap_or(SqlType::Void),
        })
    }

    /// Returns the type of the parameter for the argument at `index`, without `=`, `?` or `...`.
    fn get_type_pattern(&self, index: usize) -> &'static str {
        let parameter = self.parameters[index.min(self.parameters.len() - 1)];
        parameter.split(['=', '?', '.']).next().unwrap_or(parameter)
    }
}

/// Returns the type arguments of `array<…>` or `map<…,…>`.
fn parse_type_arguments(pattern: &'static str) -> Option<Vec<&'static str>> {
    match pattern.strip_suffix('>')?.split_once('<')? {
        ("array", element) => Some(vec![element]),
        ("map", pair) => pair.split_once(',').map(|(key, value)| vec![key, value]),
        _ => None,
    }
}

/// Widens the type variables in `pattern` to include `ty`. Returns `None` on a conflict.
fn infer_variables(
    pattern: &'static str,
    ty: &SqlType,
    variables: &mut TypeVariables,
) -> Option<()> {
    use SqlType::*;
    if let Some(child_patterns) = parse_type_arguments(pattern) {
        for (child_pattern, child_type) in child_patterns.into_iter().zip(ty.children()) {
            infer_variables(child_pattern, child_type, variables)?;
        }
        return Some(());
    }
    let ty = match (pattern, ty) {
        (_, Void) => return Some(()),
        ("N", String) => &Double,
        ("I", String) => &Long,
        ("N", _) if types::is_numeric(ty) => ty,
        ("I", _) if types::is_integral(ty) => ty,
        ("D", Decimal { .. }) | ("S", TimestampNtz) | ("B", Binary) | ("T" | "K" | "V", _) => ty,
        ("N" | "I" | "D", _) => return None,
        ("S", _) => &Timestamp,
        ("B", _) => &String,
        _ => return Some(()),
    };
    let widened = types::find_common_type(variables.get(pattern).unwrap_or(ty), ty)?;
    variables.insert(pattern, widened);
    Some(())
}

fn substitute_variables(pattern: &'static str, variables: &TypeVariables) -> Option<SqlType> {
    let default_type = match (pattern, parse_type_arguments(pattern).as_deref()) {
        (_, Some([element])) => {
            return Some(SqlType::array(substitute_variables(element, variables)?));
        }
        (_, Some([key, value])) => {
            return Some(SqlType::map(
                substitute_variables(key, variables)?,
                substitute_variables(value, variables)?,
            ));
        }
        ("T" | "K" | "V", _) => SqlType::Void,
        ("N", _) => SqlType::Double,
        ("I", _) => SqlType::Int,
        ("D", _) => decimal::create_bounded_type(10, 0),
        ("S", _) => SqlType::Timestamp,
        ("B", _) => SqlType::String,
        _ => {
            return ddl::parse_data_type(&mut Lexer::new(pattern), 0)
                .ok()
                .map(|(ty, _)| ty);
        }
    };
    Some(variables.get(pattern).cloned().unwrap_or(default_type))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn list_arg_counts(notation: &'static str) -> Vec<usize> {
        (0..5)
            .filter(|&arg_count| Signature::parse(notation).accepts_arg_count(arg_count))
            .collect()
    }

    #[test]
    fn arg_count_allows_optional_and_variadic_parameters() {
        assert_eq!(list_arg_counts("-> int"), [0]);
        assert_eq!(list_arg_counts("string, int=1, int? -> int"), [1, 2, 3]);
        assert_eq!(list_arg_counts("T, T, T... -> T"), [2, 3, 4]);
    }

    #[test]
    fn type_variable_widens_across_arguments() {
        let signature = Signature::parse("array<T>, T, int=1 -> T");
        let int_array = SqlType::array(SqlType::Int);
        let matched = signature
            .match_types(&[&int_array, &SqlType::Long])
            .unwrap();
        assert_eq!(
            matched.parameter_types,
            [SqlType::array(SqlType::Long), SqlType::Long]
        );
        assert_eq!(matched.defaults, ["1"]);
        assert_eq!(matched.result_type, SqlType::Long);
        assert!(
            signature
                .match_types(&[&int_array, &SqlType::Date])
                .is_none()
        );
    }
}
