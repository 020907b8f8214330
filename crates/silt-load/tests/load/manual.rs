//! The pages that are generated from the source. `SILT_UPDATE_DOCS=1` rewrites them.

use silt_types::ErrorClass;

fn assert_page_is_current(page_name: &str, expected_content: &str) {
    let path = format!("{}/../../docs/{page_name}", env!("CARGO_MANIFEST_DIR"));
    if std::env::var_os("SILT_UPDATE_DOCS").is_some() {
        std::fs::write(&path, expected_content).unwrap();
    }
    let content = std::fs::read_to_string(&path).unwrap();
    assert!(
        content == expected_content,
        "{page_name} is out of date; run with SILT_UPDATE_DOCS=1"
    );
}

#[test]
fn options_page_is_current() {
    assert_page_is_current("options.md", &silt_load::options::render_options_page());
}

#[test]
fn errors_page_is_current() {
    let mut classes = ErrorClass::ALL.to_vec();
    classes.sort();
    let rows: String = classes
        .iter()
        .map(|(name, meaning)| format!("| `{name}` | {meaning} |\n"))
        .collect();
    let introduction = "An error begins with its class in brackets. The names are stable, and are Databricks' or Spark's where\n\
                        one exists. This page is generated from the source.";
    let content = format!("# Errors\n\n{introduction}\n\n| Class | Meaning |\n|---|---|\n{rows}");
    assert_page_is_current("errors.md", &content);
}
