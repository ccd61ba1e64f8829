//! Finds where a JSON string, object or array ends, many bytes at a time.
//!
//! Each function takes bytes that start with the value, and returns `None` if they end before it does.

use wide::u8x16;

const LANES: usize = 16;
/// As many bytes as a mask has bits.
const BLOCK: usize = 64;

fn equal(lanes: u8x16, byte: u8) -> u8x16 {
    lanes.simd_eq(u8x16::splat(byte))
}

fn next_quote_or_backslash(bytes: &[u8], mut at: usize) -> Option<usize> {
    while let Some(lanes) = bytes.get(at..)?.first_chunk() {
        let lanes = u8x16::from_array(*lanes);
        let found = (equal(lanes, b'"') | equal(lanes, b'\\')).to_bitmask();
        if found != 0 {
            return Some(at + found.trailing_zeros() as usize);
        }
        at += LANES;
    }
    bytes[at..].iter().position(|byte| matches!(byte, b'"' | b'\\')).map(|found| at + found)
}

/// Also `None` for a string that has an escape.
pub fn plain_string_length(bytes: &[u8]) -> Option<usize> {
    next_quote_or_backslash(bytes, 1).filter(|at| bytes[*at] == b'"').map(|quote| quote + 1)
}

pub fn string_length(bytes: &[u8]) -> Option<usize> {
    let mut at = next_quote_or_backslash(bytes, 1)?;
    while bytes[at] == b'\\' {
        at = next_quote_or_backslash(bytes, at + 2)?;
    }
    Some(at + 1)
}

struct Block([u8x16; BLOCK / LANES]);

impl Block {
    fn new(bytes: &[u8; BLOCK]) -> Self {
        Self(std::array::from_fn(|index| u8x16::from_array(bytes.as_chunks().0[index])))
    }

    /// A bit for each byte that passes the test.
    fn places(&self, test: impl Fn(u8x16) -> u8x16) -> u64 {
        let [a, b, c, d] = self.0.map(|lanes| u64::from(test(lanes).to_bitmask()));
        a | b << LANES | c << (2 * LANES) | d << (3 * LANES)
    }

    /// One bit is all that tells `[` from `{`, and `]` from `}`.
    fn brackets(&self, brace: u8) -> u64 {
        self.places(|lanes| equal(lanes | u8x16::splat(0x20), brace))
    }

    /// The quotes that are not escaped. `is_escaped` is about the first byte of this block, and
    /// then of the next.
    fn quotes(&self, is_escaped: &mut bool) -> u64 {
        let first = u64::from(std::mem::take(is_escaped));
        let mut quotes = self.places(|lanes| equal(lanes, b'"')) & !first;
        let mut backslashes = self.places(|lanes| equal(lanes, b'\\')) & !first;
        while backslashes != 0 {
            let backslash = backslashes & backslashes.wrapping_neg();
            quotes &= !(backslash << 1);
            backslashes &= !(backslash | backslash << 1);
            *is_escaped = backslash << 1 == 0;
        }
        quotes
    }
}

/// Sets each bit that has an odd number of set bits at or below it.
fn running_parity(bits: u64) -> u64 {
    [1, 2, 4, 8, 16, 32].into_iter().fold(bits, |bits, distance| bits ^ (bits << distance))
}

pub fn container_length(bytes: &[u8]) -> Option<usize> {
    let (whole, rest) = bytes.as_chunks::<BLOCK>();
    let (mut depth, mut starts_in_string, mut starts_escaped) = (0_u64, 0, false);
    for index in 0..=whole.len() {
        let block = whole.get(index).map_or_else(
            || Block::new(&std::array::from_fn(|at| rest.get(at).copied().unwrap_or(0))),
            Block::new,
        );
        let in_string = running_parity(block.quotes(&mut starts_escaped) ^ starts_in_string);
        starts_in_string = in_string >> (BLOCK - 1);

        let (opening, closing) = (block.brackets(b'{'), block.brackets(b'}'));
        // Most brackets are the `{}` of managed fields, which cancel out unless they are the value.
        let empty = opening & closing >> 1 & !1;
        let mut brackets = (opening | closing) & !(in_string | empty | empty << 1);
        while brackets != 0 {
            let place = brackets.trailing_zeros();
            depth = (depth + 2 * (opening >> place & 1)).wrapping_sub(1);
            if depth == 0 {
                return Some(index * BLOCK + place as usize + 1);
            }
            brackets &= brackets - 1;
        }
    }
    None
}
