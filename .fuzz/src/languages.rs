//! SQL, globs, date patterns and queue messages. Nothing here reads a file or makes a request.

use silt_parser::LoadQuery;
use silt_parser::ast::{Query, Statement};
use silt_spark::QuerySettings;
use silt_types::text::swar::PaddedSlice;
use silt_types::text::{DatePattern, Zone};
use silt_types::{Error, ErrorClass};

/// Parses a script and plans each query in it, which evaluates its constants.
pub fn sql(bytes: &[u8]) {
    let Ok(script) = str::from_utf8(bytes) else {
        return;
    };
    silt_session::sql::is_script_complete(script);
    silt_session::sql::redact_secrets(script);
    if let Ok(query) = LoadQuery::parse_select_option(script) {
        assert_no_internal_error(query.query());
    }
    for parsed in silt_session::sql::parse_script(script, &[]).unwrap_or_default() {
        match &parsed.statement {
            Statement::Query(query) => assert_no_internal_error(query),
            Statement::CopyInto(copy) if let Some(query) = &copy.query => {
                assert_no_internal_error(query.query())
            }
            Statement::CreateStreamingTable(create) => {
                let definition = create.format_definition(&create.source.path);
                assert!(
                    silt_session::sql::parse_script(&definition, &[]).is_ok(),
                    "cannot parse {definition}"
                );
            }
            _ => {}
        }
    }
}

fn assert_no_internal_error(query: &Query) {
    let settings = QuerySettings {
        zone: Zone::UTC,
        now: 0,
        user: "u".into(),
        catalog: "c".into(),
        schema: "s".into(),
    };
    let input =
        silt_types::ddl::parse_columns("a STRING, n BIGINT, t TIMESTAMP, l ARRAY<INT>").unwrap();
    let failure = silt_spark::Transform::compile(query, &input, &settings).err();
    assert_ne!(
        failure.as_ref().map(Error::class),
        Some(ErrorClass::Internal),
        "{failure:?}"
    );
}

/// Checks glob splitting and matching. The input is a glob, a line break and a file name.
pub fn glob(bytes: &[u8]) {
    let Some((pattern, name)) = str::from_utf8(bytes)
        .ok()
        .and_then(|text| text.split_once('\n'))
    else {
        return;
    };
    if let (directory, Some(_)) = silt_load::split_glob(pattern) {
        assert!(
            directory == "."
                || (pattern.starts_with(directory) && !directory.contains(['*', '?', '[', '{']))
        );
    }
    drop(silt_types::glob::compile_glob(pattern).map(|glob| glob.is_match(name)));
    let escape = |c: char| {
        ("*?[]{},\\".contains(c).then_some('\\'))
            .into_iter()
            .chain([c])
    };
    if let Ok(literal) =
        silt_types::glob::compile_glob(&name.chars().flat_map(escape).collect::<String>())
    {
        assert!(literal.is_match(name), "a name does not match itself");
    }
}

/// Compares the fast and general date parsers. The input is a pattern, a line break and a string.
pub fn pattern(bytes: &[u8]) {
    let Some((pattern_source, text)) = str::from_utf8(bytes)
        .ok()
        .and_then(|text| text.split_once('\n'))
    else {
        return;
    };
    drop(DatePattern::compile(pattern_source).map(|lenient| lenient.parse(text)));
    let Ok(pattern) = DatePattern::compile_strict(pattern_source) else {
        return;
    };
    let instant = text.bytes().fold(0_i64, |sum, byte| {
        sum.wrapping_mul(251).wrapping_add(byte.into())
    });
    let formatted =
        [instant, instant % (1 << 55)].map(|instant| pattern.format(instant, Zone::UTC));
    // An empty optional section matches the same input, but disables the fast path.
    let general_pattern = DatePattern::compile_strict(&format!("[]{pattern_source}")).unwrap();
    for text in formatted.iter().flatten().map(String::as_str).chain([text]) {
        let expected = general_pattern
            .parse(text)
            .map(|(local, zone)| (local, zone.map(Zone::name)));
        assert_eq!(
            pattern
                .parse(text)
                .map(|(local, zone)| (local, zone.map(Zone::name))),
            expected
        );
        if let Some((local, is_utc)) = pattern.parse_fast_path(PaddedSlice::new(
            format!("{text}{:40}", 7).as_bytes(),
            text.len(),
        )) {
            assert_eq!(Some((local, is_utc.then(|| Zone::UTC.name()))), expected);
        }
    }
}

/// Checks that a queue message yields only normalized URLs inside the source directory.
pub fn message(bytes: &[u8]) {
    let Ok(text) = str::from_utf8(bytes) else {
        return;
    };
    for url in silt_storage::parse_message_urls(text, "s3://b/in") {
        assert!(
            url.starts_with("s3://b/in/")
                && !url[5..]
                    .split('/')
                    .any(|part| matches!(part, "" | "." | "..")),
            "{url}"
        );
    }
}
