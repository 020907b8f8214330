//! Parses strings into a column: selects the SIMD, SWAR and general parser of each type.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;

use super::string_input::{ChunkInput, ErrorCallback, SingleInput, StringInput};
use super::{ColumnBuilder, FieldChunk, Unescape, ValueBuffer};
use crate::infer::InferredType;
use crate::text::swar::{self, PaddedSlice};
use crate::text::{CastErrorKind, ParseOptions, Syntax, Zone, simd};
use crate::{SqlType, TypeSource, variant};

impl ColumnBuilder {
    /// Parses `value` and appends the result. Appends NULL if parsing fails.
    #[inline(always)]
    pub fn parse_and_push(
        &mut self,
        value: PaddedSlice,
        options: &ParseOptions,
        syntax: Syntax,
    ) -> Result<(), CastErrorKind> {
        let mut input = SingleInput {
            value,
            result: Ok(()),
        };
        self.parse_input(&mut input, options, syntax);
        input.result
    }

    /// Parses and appends each row of `chunk`. If parsing fails, appends NULL and calls `on_error`.
    #[inline(never)]
    pub fn parse_and_extend(
        &mut self,
        chunk: &FieldChunk,
        unescaper: &mut dyn Unescape,
        options: &ParseOptions,
        syntax: Syntax,
        on_error: ErrorCallback,
    ) {
        self.parse_input(
            &mut ChunkInput {
                chunk,
                unescaper,
                on_error,
            },
            options,
            syntax,
        );
    }

    #[expect(
        clippy::redundant_closure,
        reason = "a function passed by name is called through a shim that is not inlined"
    )]
    #[inline(always)]
    fn parse_input(
        &mut self,
        input: &mut impl StringInput,
        options: &ParseOptions,
        syntax: Syntax,
    ) {
        let ty = &self.ty;
        let type_source = self.type_source;
        let has_period = options.has_period_separator(syntax);
        let parse_unscaled = |string: &str, scale| {
            if scale == 0
                && type_source.is_provisional()
                && matches!(options.infer_type(string, syntax), InferredType::Number(bounds) if !bounds.all_integers())
            {
                return Err(CastErrorKind::RequiresWiderType);
            }
            options.parse_unscaled(string, scale, syntax, type_source)
        };
        let check_inferred_type = |string: &str, expected_types: &[InferredType]| {
            if type_source.is_provisional()
                && !expected_types.contains(&options.infer_type(string, syntax))
            {
                return Err(CastErrorKind::RequiresWiderType);
            }
            Ok(())
        };
        let validity = &mut self.validity;
        match (&mut self.values, ty) {
            (ValueBuffer::Bytes { offsets, data }, SqlType::String)
                if type_source != TypeSource::AllNullSample =>
            {
                input.copy_bytes(validity, offsets, data)
            }
            (ValueBuffer::Long(values), SqlType::Long) => input.parse_values(
                validity,
                values,
                simd::parse_longs,
                #[inline(always)]
                |value| swar::parse_integer(value),
                |string| narrow_integer(parse_unscaled(string, 0)?),
            ),
            (ValueBuffer::Double(values), _) => input.parse_values(
                validity,
                values,
                |chunk, slots| {
                    if has_period {
                        simd::parse_doubles(chunk, slots, type_source == TypeSource::Declared)
                    } else {
                        0
                    }
                },
                #[inline(always)]
                |value| {
                    if has_period {
                        swar::parse_double(value, type_source == TypeSource::Declared)
                    } else {
                        None
                    }
                },
                |string| options.parse_double(string, syntax, type_source),
            ),
            (ValueBuffer::Boolean(values), _) => input.parse_values(
                validity,
                values,
                |_, _| 0,
                #[inline(always)]
                |value| swar::parse_boolean(value),
                |string| ParseOptions::parse_boolean(string, type_source),
            ),
            (ValueBuffer::Long(values), _) => {
                let has_zone = *ty == SqlType::Timestamp;
                let has_default_format = options.timestamp_format.is_none()
                    && (has_zone || options.timestamp_ntz_format.is_none());
                let zone = if has_zone { options.zone } else { Zone::UTC };
                let timestamp_options = swar::TimestampOptions {
                    zone,
                    allow_offset: has_zone,
                };
                input.parse_values(
                    validity,
                    values,
                    |chunk, slots| {
                        if has_default_format {
                            simd::parse_timestamps(chunk, slots, timestamp_options)
                        } else {
                            0
                        }
                    },
                    #[inline(always)]
                    |value| {
                        if has_default_format {
                            swar::parse_timestamp(value, timestamp_options)
                        } else {
                            None
                        }
                    },
                    |string| {
                        if !has_zone {
                            return options.parse_timestamp_ntz(string);
                        }
                        check_inferred_type(
                            string,
                            &[InferredType::Date, InferredType::Timestamp],
                        )?;
                        options.parse_timestamp(string, syntax)
                    },
                );
            }
            (ValueBuffer::Int(values), SqlType::Date) => input.parse_values(
                validity,
                values,
                |chunk, slots| {
                    if options.date_format.is_none() {
                        simd::parse_dates(chunk, slots)
                    } else {
                        0
                    }
                },
                #[inline(always)]
                |value| swar::parse_date(value).filter(|_| options.date_format.is_none()),
                |string| {
                    check_inferred_type(string, &[InferredType::Date])?;
                    options.parse_date(string)
                },
            ),
            (ValueBuffer::Int(values), _) => {
                let max_value: i32 = match ty {
                    SqlType::Byte => i8::MAX.into(),
                    SqlType::Short => i16::MAX.into(),
                    _ => i32::MAX,
                };
                let is_in_range = |value: &i32| (-max_value - 1..=max_value).contains(value);
                input.parse_values(
                    validity,
                    values,
                    |chunk, slots| simd::parse_ints(chunk, slots, max_value),
                    #[inline(always)]
                    |value| {
                        i32::try_from(swar::parse_integer(value)?)
                            .ok()
                            .filter(is_in_range)
                    },
                    |string| {
                        let value = narrow_integer(parse_unscaled(string, 0)?)?;
                        if is_in_range(&value) {
                            Ok(value)
                        } else {
                            Err(CastErrorKind::Overflow)
                        }
                    },
                );
            }
            (ValueBuffer::Decimal(values), &SqlType::Decimal { precision, scale }) => {
                let max_value =
                    arrow::datatypes::MAX_DECIMAL128_FOR_EACH_PRECISION[usize::from(precision)];
                let is_in_range = |value: &i128| value.abs() <= max_value;
                input.parse_values(
                    validity,
                    values,
                    |chunk, slots| {
                        if has_period {
                            simd::parse_decimals(chunk, slots, precision, scale)
                        } else {
                            0
                        }
                    },
                    #[inline(always)]
                    |value| {
                        swar::parse_decimal(value, scale)
                            .filter(|unscaled| has_period & is_in_range(unscaled))
                    },
                    |string| {
                        let unscaled = parse_unscaled(string, scale)?;
                        if is_in_range(&unscaled) {
                            Ok(unscaled)
                        } else {
                            Err(CastErrorKind::Overflow)
                        }
                    },
                );
            }
            (ValueBuffer::Float(values), _) => input.parse_values(
                validity,
                values,
                |_, _| 0,
                |value| {
                    if has_period {
                        swar::parse_rounded_float(value)
                    } else {
                        None
                    }
                },
                |string| options.parse_float(string, syntax),
            ),
            _ => input.push_each(&mut |value| self.push_binary_or_variant(value, options)),
        }
    }

    /// Appends `value` to a BINARY or VARIANT column. The other types that reach this accept only NULL.
    #[inline(never)]
    fn push_binary_or_variant(
        &mut self,
        value: Option<&[u8]>,
        options: &ParseOptions,
    ) -> Result<(), CastErrorKind> {
        let Some(value) = value else {
            self.push_null();
            return Ok(());
        };
        match self.ty {
            SqlType::Binary if !options.binary_is_base64 => self.push_bytes(value),
            SqlType::Binary if let Ok(bytes) = BASE64.decode(value) => self.push_bytes(&bytes),
            SqlType::Variant if let Ok(string) = str::from_utf8(value) => {
                self.push_variant(&variant::encode_string(string))
            }
            _ => {
                self.push_null();
                return Err(CastErrorKind::Invalid);
            }
        }
        Ok(())
    }
}

fn narrow_integer<T: TryFrom<i128>>(value: i128) -> Result<T, CastErrorKind> {
    T::try_from(value).map_err(|_| CastErrorKind::Overflow)
}
