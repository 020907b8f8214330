//! Bitwise operators and shifts.

use silt_types::{Result, SqlType};

use super::{Function, RowArgs, RowCall, define_builder, define_row, define_sql};
use crate::bind::Binder;
use crate::expr::Expr;
use crate::types;
use crate::value::Value;

/// The bitwise functions.
pub const FUNCTIONS: &[Function] = &[
    define_row("&", "I, I -> I", "", |args| {
        Ok((args.get_i64(0) & args.get_i64(1)).into())
    }),
    define_row("|", "I, I -> I", "", |args| {
        Ok((args.get_i64(0) | args.get_i64(1)).into())
    }),
    define_row("^", "I, I -> I", "", |args| {
        Ok((args.get_i64(0) ^ args.get_i64(1)).into())
    }),
    define_row("~", "I -> I", "", |args| Ok((!args.get_i64(0)).into())),
    define_builder("shiftleft", "I, int -> I", "Left shift.", |binder, args| {
        bind_shift(binder, RowCall::new("shiftleft", shift_left), args)
    }),
    define_builder(
        "shiftright",
        "I, int -> I",
        "Arithmetic right shift, which preserves the sign.",
        |binder, args| bind_shift(binder, RowCall::new("shiftright", shift_right), args),
    ),
    define_builder(
        "shiftrightunsigned",
        "I, int -> I",
        "Logical right shift, which fills with zeros.",
        |binder, args| {
            bind_shift(
                binder,
                RowCall::new("shiftrightunsigned", shift_right_unsigned),
                args,
            )
        },
    ),
    define_row("bit_count", "I -> int", "The number of set bits.", |args| {
        Ok(args.get_i64(0).count_ones().into())
    }),
    define_sql(
        "getbit, bit_get",
        "I, int -> tinyint",
        "The bit at a zero-based position.",
        "tinyint(a >> b & 1)",
    ),
];

/// As in Java, an operand narrower than INT is promoted to INT.
fn bind_shift(binder: &Binder, call: RowCall, mut args: Vec<Expr>) -> Result<Expr> {
    let ty = if args[0].ty == SqlType::Long {
        SqlType::Long
    } else {
        SqlType::Int
    };
    args[0] = binder.build_cast(args[0].clone(), &ty)?;
    call.bind(binder, args, ty)
}

fn shift_left(args: RowArgs) -> Result<Value> {
    Ok(types::wrap_to_width(
        args.get_type(0),
        args.get_i64(0) << get_shift_distance(args),
    )
    .into())
}

fn shift_right(args: RowArgs) -> Result<Value> {
    Ok((args.get_i64(0) >> get_shift_distance(args)).into())
}

fn shift_right_unsigned(args: RowArgs) -> Result<Value> {
    let ty = args.get_type(0);
    Ok(types::wrap_to_width(
        ty,
        (to_unsigned(args.get_i64(0), ty) >> get_shift_distance(args)) as i64,
    )
    .into())
}

fn get_shift_distance(args: RowArgs) -> u32 {
    args.get_i64(1) as u32 % types::get_bit_width(args.get_type(0))
}

/// Reinterprets `integer` as an unsigned integer with the bit width of `ty`.
pub fn to_unsigned(integer: i64, ty: &SqlType) -> u64 {
    integer as u64 & (u64::MAX >> (64 - types::get_bit_width(ty)))
}
