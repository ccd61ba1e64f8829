//! Kubernetes resource quantities in exact integer arithmetic.

use std::fmt;
use std::iter::Sum;
use std::ops::{Add, AddAssign};
use std::str::FromStr;

const DECIMAL_SUFFIXES: [&str; 8] = ["m", "", "k", "M", "G", "T", "P", "E"];
const BINARY_SUFFIXES: [&str; 7] = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];

/// A resource that jobpack sizes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resource {
    Cpu,
    Memory,
}

/// The positions in an array that has one value for each resource.
pub const CPU: usize = Resource::Cpu as usize;
pub const MEMORY: usize = Resource::Memory as usize;

impl Resource {
    pub const ALL: [Self; 2] = [Self::Cpu, Self::Memory];

    pub fn name(self) -> &'static str {
        match self {
            Self::Cpu => "cpu",
            Self::Memory => "memory",
        }
    }

    pub fn other(self) -> Self {
        match self {
            Self::Cpu => Self::Memory,
            Self::Memory => Self::Cpu,
        }
    }

    /// The finest step that means anything: a millicore or a byte.
    pub fn step(self) -> Quantity {
        match self {
            Self::Cpu => Quantity(1),
            Self::Memory => Quantity(1000),
        }
    }

    /// Spells a quantity so that the API server stores the same text.
    pub fn format(self, quantity: Quantity) -> String {
        // 128M is also 125000Ki, so the unit that leaves the smaller number is taken to be meant.
        let in_binary_units = self == Self::Memory
            && factor_out(1024, quantity.0 / 1000).0 < factor_out(1000, quantity.0).0;
        in_binary_units.then(|| quantity.binary()).flatten().unwrap_or_else(|| quantity.decimal())
    }

    /// Spells an amount so that `parse_amount` takes it for what it is: many CPUs are in millicores.
    pub fn format_amount(self, amount: Quantity) -> String {
        match self {
            Self::Cpu if amount >= Quantity::from_units(20) => format!("{}m", amount.0),
            _ => self.format(amount),
        }
    }

    /// Measured cores to the nearest millicore, or bytes up to the next mebibyte. Never zero.
    pub fn rounded(self, units: f64) -> Quantity {
        /// Keeps 100Mi and 15% from becoming 116Mi.
        const FLOAT_NOISE: f64 = 1e-6;
        let mebibyte = Quantity::from_units(1 << 20);
        let (steps, step) = match self {
            Self::Cpu => ((units * 1000.0).round(), self.step()),
            Self::Memory => ((units / mebibyte.units() - FLOAT_NOISE).ceil(), mebibyte),
        };
        Quantity((steps as u64).clamp(1, u64::MAX / step.0) * step.0)
    }

    /// Reads an amount that a person wrote for a request, and refuses one whose unit is
    /// almost surely a slip.
    pub fn parse_amount(self, text: &str) -> Result<Quantity, BadAmount> {
        let bad = |problem: &str, cure: String| BadAmount {
            problem: format!("{self} `{text}` {problem}"),
            cure,
        };
        let quantity: Quantity = text
            .parse()
            .map_err(|error: ParseError| bad(&error.to_string(), self.spelling_cure(text)))?;
        let (number, suffix) = split_suffix(text);
        match self {
            _ if quantity == Quantity::ZERO => {
                Err(bad("is zero", "give an amount above zero, or leave it out".into()))
            }
            Self::Cpu if BINARY_SUFFIXES[1..].contains(&suffix) || suffix == "M" => Err(bad(
                "has a unit of memory",
                "write cores (`2`, `0.5`) or millicores (`500m`)".into(),
            )),
            Self::Cpu if suffix != "m" && quantity >= Quantity::from_units(100) => Err(bad(
                "means that many whole CPUs",
                format!(
                    "write `{number}m` for millicores, or `{}m` if you do mean whole CPUs",
                    quantity.0
                ),
            )),
            Self::Memory if quantity < Quantity::from_units(1_000_000) => Err(bad(
                "is less than a megabyte",
                format!("give the unit, as in `{number}Mi` or `{number}Gi`"),
            )),
            _ => Ok(quantity.round_up_to(self.step())),
        }
    }

    fn spelling_cure(self, text: &str) -> String {
        let (number, suffix) = split_suffix(text);
        let prefix = suffix.trim().chars().next().map(|c| c.to_ascii_uppercase());
        match (self, prefix) {
            (Self::Cpu, _) => "write cores (`2`, `0.5`) or millicores (`500m`)".into(),
            (Self::Memory, Some(prefix @ ('K' | 'M' | 'G' | 'T'))) if !number.is_empty() => {
                format!("did you mean `{number}{prefix}i`?")
            }
            (Self::Memory, _) => "write it as in a pod: `512Mi`, `1.5Gi`, `2G`".into(),
        }
    }
}

impl fmt::Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// Why a written amount was refused, and what to write instead.
#[derive(Debug)]
pub struct BadAmount {
    pub problem: String,
    pub cure: String,
}

/// A non-negative amount in thousandths, the precision that the API server keeps for pods.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Quantity(u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ParseError {
    #[error("is not a quantity")]
    Malformed,
    #[error("is negative")]
    Negative,
    #[error("is too large")]
    TooLarge,
}

impl Quantity {
    pub const ZERO: Self = Self(0);
    pub const ONE: Self = Self::from_units(1);
    pub const MAX: Self = Self(u64::MAX);

    pub const fn from_units(units: u64) -> Self {
        Self(units * 1000)
    }

    pub fn from_thousandths(thousandths: u64) -> Self {
        Self(thousandths)
    }

    pub fn saturating_sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }

    /// `self * part / whole`, rounded down to a multiple of `step`.
    pub fn share(self, part: Self, whole: Self, step: Self) -> Self {
        let exact = u128::from(self.0) * u128::from(part.0) / u128::from(whole.0.max(1));
        let share = u64::try_from(exact).unwrap_or(u64::MAX);
        Self(share - share % step.0)
    }

    /// In thousandths.
    pub fn as_f64(self) -> f64 {
        self.0 as f64
    }

    /// In cores or bytes.
    pub fn units(self) -> f64 {
        self.as_f64() / 1000.0
    }

    pub fn round_up_to(self, step: Self) -> Self {
        Self(self.0.div_ceil(step.0).saturating_mul(step.0))
    }

    fn decimal(self) -> String {
        let (mantissa, power) = factor_out(1000, self.0);
        format!("{mantissa}{}", DECIMAL_SUFFIXES[power])
    }

    fn binary(self) -> Option<String> {
        let (mantissa, power) = factor_out(1024, self.0 / 1000);
        (self.0.is_multiple_of(1000) && self.0 >= 1024 * 1000)
            .then(|| format!("{mantissa}{}", BINARY_SUFFIXES[power]))
    }

    fn exponential(self) -> String {
        match factor_out(1000, self.0) {
            (mantissa, 0) => format!("{mantissa}e-3"),
            (mantissa, 1) => mantissa.to_string(),
            (mantissa, power) => format!("{mantissa}e{}", 3 * (power - 1)),
        }
    }
}

/// Divides by `base` as often as it goes, and says how often.
fn factor_out(base: u64, mut mantissa: u64) -> (u64, usize) {
    if mantissa == 0 {
        // Zero takes no suffix, which is the second place of the decimal ladder.
        return (0, 1);
    }
    let mut power = 0;
    while mantissa.is_multiple_of(base) {
        mantissa /= base;
        power += 1;
    }
    (mantissa, power)
}

/// The text that the API server stores for `text`: `0.5` becomes `500m`, `1.5Gi` `1536Mi`.
pub fn canonical(text: &str) -> Result<String, ParseError> {
    let quantity: Quantity = text.parse()?;
    let (_, suffix) = split_suffix(text);
    Ok(if suffix.ends_with('i') {
        quantity.binary().unwrap_or_else(|| quantity.decimal())
    } else if suffix.len() > 1 {
        quantity.exponential()
    } else {
        quantity.decimal()
    })
}

fn split_suffix(text: &str) -> (&str, &str) {
    let is_numeric = |c: char| c.is_ascii_digit() || matches!(c, '.' | '+' | '-');
    text.split_at(text.find(|c| !is_numeric(c)).unwrap_or(text.len()))
}

/// The factor and the power of ten that a suffix stands for.
fn scale(suffix: &str) -> Option<(u128, i64)> {
    if let Some(power) = BINARY_SUFFIXES.iter().position(|s| *s == suffix) {
        return Some((1 << (10 * power), 0));
    }
    let exponent = match suffix {
        "n" => -9,
        "u" => -6,
        _ => match DECIMAL_SUFFIXES.iter().position(|s| *s == suffix) {
            Some(place) => 3 * place as i64 - 3,
            None => suffix.strip_prefix(['e', 'E'])?.parse::<i32>().ok()?.into(),
        },
    };
    Some((1, exponent))
}

impl FromStr for Quantity {
    type Err = ParseError;

    /// Rounds up to a thousandth, as the API server does.
    fn from_str(text: &str) -> Result<Self, ParseError> {
        let (number, suffix) = split_suffix(text);
        let unsigned = number.strip_prefix(['+', '-']).unwrap_or(number);
        let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
        let digits = || whole.bytes().chain(fraction.bytes());
        if digits().next().is_none() || !digits().all(|digit| digit.is_ascii_digit()) {
            return Err(ParseError::Malformed);
        }
        let (factor, exponent) = scale(suffix).ok_or(ParseError::Malformed)?;

        // Long multiplication from the last digit keeps any number of decimals exact.
        let last_place = exponent + 3 - fraction.len() as i64;
        let (mut thousandths, mut carry, mut inexact) = (0u128, 0u128, false);
        let mut place = last_place;
        let mut weight = 10u128.saturating_pow(place.clamp(0, 40) as u32);
        for digit in digits().rev() {
            let product = u128::from(digit - b'0') * factor;
            if place < 0 {
                inexact |= !(product + carry).is_multiple_of(10);
                carry = (product + carry) / 10;
            } else {
                thousandths = thousandths.saturating_add(product.saturating_mul(weight));
                weight = weight.saturating_mul(10);
            }
            place += 1;
        }
        while place < 0 && carry > 0 {
            inexact |= !carry.is_multiple_of(10);
            carry /= 10;
            place += 1;
        }
        let total = thousandths.saturating_add(carry + u128::from(inexact));
        if number.starts_with('-') && total > 0 {
            return Err(ParseError::Negative);
        }
        u64::try_from(total).map(Self).map_err(|_| ParseError::TooLarge)
    }
}

impl Add for Quantity {
    type Output = Self;

    /// Saturates: a sum past 16 PiB is above every bound that it is compared with.
    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl AddAssign for Quantity {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Sum for Quantity {
    fn sum<I: Iterator<Item = Self>>(quantities: I) -> Self {
        quantities.fold(Self::ZERO, Add::add)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parses_exactly_and_rounds_up_to_a_thousandth() {
        for (text, thousandths) in [
            ("0", 0),
            ("-0", 0),
            ("2", 2000),
            ("+2.", 2000),
            (".5", 500),
            ("0.1", 100),
            ("1.001", 1001),
            ("1500m", 1500),
            ("0.1m", 1),
            ("1n", 1),
            ("1500u", 2),
            ("1e-2000000000", 1),
            ("0e2000000000", 0),
            ("1.0000000000000000000000000000000000000000001", 1001),
            ("12e6", 12_000_000_000),
            ("1.07E+09", 1_070_000_000_000),
            ("1k", 1_000_000),
            ("1.5Gi", 1_610_612_736_000),
            ("0.1Ki", 102_400),
            ("0.0009765625Ki", 1000),
            ("9007199254740993", 9_007_199_254_740_993_000),
        ] {
            assert_eq!(text.parse(), Ok(Quantity(thousandths)), "{text}");
        }
    }

    #[test]
    fn refuses_what_is_not_a_usable_quantity() {
        for text in ["", "m", ".", "1.2.3", "1 Gi", "1GB", "1K", "1e", "1-1", "½"] {
            assert_eq!(text.parse::<Quantity>(), Err(ParseError::Malformed), "{text}");
        }
        assert_eq!("-1m".parse::<Quantity>(), Err(ParseError::Negative));
        assert_eq!("1Ei".parse::<Quantity>(), Err(ParseError::TooLarge));
        assert_eq!("1e999".parse::<Quantity>(), Err(ParseError::TooLarge));
    }

    #[test]
    fn canonical_text_keeps_the_family_of_the_suffix() {
        for (text, stored) in [
            ("0Gi", "0"),
            ("0.5", "500m"),
            ("2000m", "2"),
            ("1000", "1k"),
            ("1.5Gi", "1536Mi"),
            ("1024Mi", "1Gi"),
            ("0.5Ki", "512"),
            ("1073741824", "1073741824"),
            ("1.29e8", "129e6"),
        ] {
            assert_eq!(canonical(text).as_deref(), Ok(stored), "{text}");
        }
    }

    #[test]
    fn memory_is_spelled_in_the_unit_that_it_was_meant_in() {
        for text in ["128M", "128Mi", "1G", "1536Mi", "16Gi", "1000001"] {
            assert_eq!(Resource::Memory.format(text.parse().unwrap()), text);
        }
    }

    #[test]
    fn a_slip_of_the_unit_is_refused_with_the_likely_spelling() {
        for (resource, text, cure) in [
            (Resource::Cpu, "500", "`500m`"),
            (Resource::Cpu, "500M", "millicores"),
            (Resource::Cpu, "1Gi", "millicores"),
            (Resource::Cpu, "0", "above zero"),
            (Resource::Memory, "512", "`512Mi`"),
            (Resource::Memory, "512m", "`512Mi`"),
            (Resource::Memory, "2GB", "`2Gi`"),
        ] {
            let refusal = resource.parse_amount(text).unwrap_err();
            assert!(refusal.cure.contains(cure), "{text}: {refusal:?}");
        }
        assert_eq!(Resource::Cpu.parse_amount("96").unwrap(), Quantity(96_000));
        assert_eq!(Resource::Cpu.parse_amount("128000m").unwrap(), Quantity(128_000));
    }
}
