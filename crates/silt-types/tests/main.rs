//! Compares the SWAR and SIMD parsers with the general parsers, and checks that parsing is lossless.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, StringArray};
use fastrand::Rng;
use silt_types::builder::{ColumnBuilder, FieldChunk};
use silt_types::infer::{InferenceOptions, InferredType};
use silt_types::simd::SetBits;
use silt_types::text::swar::{PaddedSlice, TimestampOptions};
use silt_types::text::{CastErrorKind, DatePattern, ParseOptions, Syntax, Zone};
use silt_types::{SqlType, TypeSource, cast, render};

const SCALAR_TYPES: [SqlType; 13] = [
    SqlType::Decimal {
        precision: 4,
        scale: 4,
    },
    SqlType::Decimal {
        precision: 30,
        scale: 20,
    },
    SqlType::Boolean,
    SqlType::Byte,
    SqlType::Int,
    SqlType::Long,
    SqlType::Float,
    SqlType::Double,
    SqlType::Decimal {
        precision: 10,
        scale: 2,
    },
    SqlType::Decimal {
        precision: 38,
        scale: 9,
    },
    SqlType::Date,
    SqlType::Timestamp,
    SqlType::TimestampNtz,
];
const TYPE_SOURCES: [TypeSource; 2] = [TypeSource::Declared, TypeSource::Inferred];

#[derive(Clone, Copy)]
enum Parser {
    Swar,
    General,
}

/// Returns the first `length` bytes of `padded`. Omitting the padding bypasses the word-wise parsers.
fn create_slice(padded: &str, length: usize, parser: Parser) -> PaddedSlice<'_> {
    match parser {
        Parser::Swar => PaddedSlice::new(padded.as_bytes(), length),
        Parser::General => PaddedSlice::from_unpadded(&padded.as_bytes()[..length]),
    }
}

/// Parses `input` as `ty`, and returns the formatted value or `None` for NULL.
fn parse_value(
    input: &str,
    ty: &SqlType,
    type_source: TypeSource,
    parser: Parser,
) -> Result<Option<String>, CastErrorKind> {
    let input = match parser {
        Parser::Swar => input.to_owned(),
        // A leading space also bypasses the fast paths that need no padding.
        Parser::General => format!(" {input}"),
    };
    let padded = format!("{input}{}", "17.:-".repeat(9));
    let mut builder = ColumnBuilder::new(ty, type_source);
    builder.parse_and_push(
        create_slice(&padded, input.len(), parser),
        &ParseOptions::default(),
        Syntax::String,
    )?;
    Ok(render::format_value(&builder.finish(1).unwrap(), 0))
}

fn generate_digits(rng: &mut Rng, max_digits: usize) -> String {
    (0..rng.usize(1..=max_digits))
        .map(|_| rng.digit(10))
        .collect()
}

/// Generates a number, date, timestamp or boolean. One in four has a mutated character.
fn generate_input(rng: &mut Rng) -> String {
    let date = format!(
        "{:04}-{:02}-{:02}",
        rng.u32(..10_000),
        rng.u32(..14),
        rng.u32(..33)
    );
    let timestamp = format!(
        "{date}T{:02}:{:02}:{:02}",
        rng.u32(..25),
        rng.u32(..61),
        rng.u32(..61)
    );
    let mut input = match rng.u8(..8) {
        0 => generate_digits(rng, 21),
        1 => format!("-{}", generate_digits(rng, 10)),
        2 => format!("{}.{}", generate_digits(rng, 11), generate_digits(rng, 11)),
        3 => format!(
            "{}{}",
            rng.f64() * 10_f64.powi(rng.i32(-2..18)),
            ["", "", "1"][rng.usize(..3)]
        ),
        4 => date,
        5 => timestamp + ["", "Z", "+05:30", "-18:00"][rng.usize(..4)],
        6 => format!(
            "{timestamp}.{}{}",
            generate_digits(rng, 10),
            ["", "Z", "+01:00"][rng.usize(..3)]
        ),
        _ => ["true", "FALSE", "tRue", "falsE", "1e5", "1.5E3"][rng.usize(..6)].into(),
    };
    if rng.u8(..4) == 0 {
        let index = rng.usize(..input.len());
        input.replace_range(
            index..=index,
            ["", ".", "-", " ", ":", "0", "e", "/"][rng.usize(..8)],
        );
    }
    input
}

#[test]
fn swar_parsers_match_general_parsers() {
    let mut rng = Rng::with_seed(1);
    for _ in 0..20_000 {
        let input = generate_input(&mut rng);
        for ty in &SCALAR_TYPES {
            for type_source in TYPE_SOURCES {
                // FLOAT is never inferred.
                if *ty == SqlType::Float && type_source == TypeSource::Inferred {
                    continue;
                }
                assert_eq!(
                    parse_value(&input, ty, type_source, Parser::Swar),
                    parse_value(&input, ty, type_source, Parser::General),
                    "{input:?} as {ty}, {type_source:?}"
                );
            }
        }
    }
}

/// Generates a sliced array with NULLs. Its maximum length varies, because that selects the SIMD kernel.
fn generate_column(rng: &mut Rng) -> StringArray {
    let max_length = [8, 16, 24, 40][rng.usize(..4)];
    let offset = rng.usize(..9);
    let mut values = Vec::new();
    while values.len() < offset + 150 {
        let input = generate_input(rng);
        if input.len() <= max_length {
            values.push(if input.ends_with('7') {
                None
            } else {
                Some(input)
            });
        }
    }
    StringArray::from(values).slice(offset, 150)
}

#[test]
fn simd_parsers_match_general_parsers() {
    let mut rng = Rng::with_seed(3);
    for _ in 0..300 {
        let inputs: ArrayRef = Arc::new(generate_column(&mut rng));
        for ty in &SCALAR_TYPES {
            for type_source in TYPE_SOURCES {
                let mut errors = HashMap::new();
                let values = cast::cast_lossless(
                    &inputs,
                    ty,
                    type_source,
                    &ParseOptions::default(),
                    &mut |row, kind| {
                        errors.insert(row, kind);
                    },
                )
                .unwrap();
                for (row, input) in inputs.as_string::<i32>().iter().enumerate() {
                    let actual = match errors.get(&row) {
                        Some(&kind) => Err(kind),
                        None => Ok(render::format_value(&values, row)),
                    };
                    let expected =
                        parse_value(input.unwrap_or_default(), ty, type_source, Parser::General);
                    assert_eq!(actual, expected, "{input:?} as {ty}, {type_source:?}");
                }
            }
        }
    }
}

/// Formats a random timestamp with `pattern`, and in half of the cases replaces or deletes one character.
fn generate_formatted_timestamp(pattern: &DatePattern, rng: &mut Rng) -> Option<String> {
    let mut input = pattern.format(rng.i64(-(1 << 55)..1 << 57), Zone::UTC)?;
    let index = rng.usize(..input.len());
    if let Some(mutation) = rng.usize(..8).checked_sub(4) {
        input.replace_range(index..=index, ["9", "0", ":", ""][mutation]);
    }
    Some(input)
}

#[test]
fn pattern_chunk_parser_matches_scalar_parser() {
    let mut rng = Rng::with_seed(4);
    let mut parsed_count = 0;
    let options = TimestampOptions {
        zone: Zone::parse("Europe/Oslo").unwrap(),
        allow_offset: true,
    };
    let sources = [
        "yyyy-MM-dd'T'HH:mm:ssX",
        "dd/MM/yyyy HH:mm",
        "yyyyMMdd",
        "M/d/yyyy",
        "HH.mm dd.MM.yyyy",
    ];
    for source in sources.repeat(100) {
        let pattern = DatePattern::compile_strict(source).unwrap();
        let inputs: StringArray = (0..70)
            .map(|_| generate_formatted_timestamp(&pattern, &mut rng))
            .collect();
        let mut slots = [0; 64];
        for row in
            SetBits(pattern.parse_chunk(&FieldChunk::from_array(&inputs, 0), &mut slots, options))
        {
            let input = inputs.value(row);
            let expected = pattern
                .parse(input)
                .map(|(local_micros, zone)| zone.unwrap_or(options.zone).to_utc(local_micros));
            assert_eq!(Some(slots[row]), expected, "{input} as {source}");
            parsed_count += 1;
        }
    }
    assert!(
        parsed_count > 12_000,
        "the chunk parser accepted only {parsed_count} rows"
    );
}

fn infer_column_type(inputs: &[String], parser: Parser) -> (SqlType, TypeSource) {
    let options = ParseOptions::default();
    let mut inferred_type = InferredType::Null;
    for input in inputs {
        let padded = format!("{input:<60}");
        inferred_type
            .observe_value(
                create_slice(&padded, input.len(), parser),
                &options,
                Syntax::String,
            )
            .unwrap();
    }
    inferred_type
        .to_column_type(&InferenceOptions {
            infer_int: true,
            ..InferenceOptions::default()
        })
        .unwrap()
}

#[test]
fn inferred_type_accepts_every_observed_value() {
    let mut rng = Rng::with_seed(2);
    for _ in 0..20_000 {
        let inputs = [generate_input(&mut rng), generate_input(&mut rng)];
        let (ty, type_source) = infer_column_type(&inputs, Parser::Swar);
        assert_eq!(
            (ty.clone(), type_source),
            infer_column_type(&inputs, Parser::General),
            "{inputs:?}"
        );
        for input in &inputs {
            assert!(
                parse_value(input, &ty, type_source, Parser::Swar).is_ok(),
                "{input:?} as {ty}"
            );
        }
    }
}

#[test]
fn lossy_casts_are_rejected() {
    let cases = [
        ("3.0", SqlType::Int, Ok("3")),
        ("2.75", SqlType::Int, Err(CastErrorKind::Inexact)),
        ("128", SqlType::Byte, Err(CastErrorKind::Overflow)),
        (
            "1.005",
            SqlType::Decimal {
                precision: 10,
                scale: 2,
            },
            Err(CastErrorKind::Inexact),
        ),
        ("1e400", SqlType::Double, Err(CastErrorKind::Overflow)),
        ("31 Jan 2024", SqlType::Date, Ok("2024-01-31")),
        ("25/03/2026", SqlType::Date, Err(CastErrorKind::Invalid)),
        ("2023-02-29", SqlType::Date, Err(CastErrorKind::Invalid)),
        (
            "2024-01-31 08:00:00",
            SqlType::Date,
            Err(CastErrorKind::Inexact),
        ),
        (
            "2024-01-31T00:30:00.123456789+01:00",
            SqlType::Timestamp,
            Ok("2024-01-30 23:30:00.123456"),
        ),
    ];
    for (input, ty, expected) in cases {
        let expected = expected.map(|value| Some(value.to_owned()));
        assert_eq!(
            parse_value(input, &ty, TypeSource::Declared, Parser::Swar),
            expected,
            "{input}"
        );
    }
    let result = parse_value("00501", &SqlType::Int, TypeSource::Inferred, Parser::Swar);
    assert_eq!(result, Err(CastErrorKind::NonCanonicalNumber));
}
