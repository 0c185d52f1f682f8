//! The log as static files (c2sp.org/tlog-tiles): tiles of 256 hashes, and bundles of 256 entries.

use std::{fmt, ops::Range, str::FromStr};

use super::{Tree, merkle::concatenated};
use crate::Expected;

/// The hashes or entries in a full tile.
pub const WIDTH: u64 = 256;
const HEIGHT: u32 = 8;

/// One file of the log, named by its path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tile {
    /// The level of its hashes, or none for a bundle of entries.
    pub level: Option<u8>,
    /// Its place in the level.
    pub number: u64,
    /// How many hashes or entries it has.
    pub width: u64,
}

impl Tile {
    /// The tiles of one level of a log of `size`.
    pub fn row(level: Option<u8>, size: u64) -> impl Iterator<Item = Self> {
        let count = Self::count(level, size);
        (0..count.div_ceil(WIDTH)).map(move |number| Self {
            level,
            number,
            width: WIDTH.min(count - number * WIDTH),
        })
    }

    /// Every tile of hashes of a log of `size`.
    pub fn of_hashes(size: u64) -> impl Iterator<Item = Self> {
        (0..8).flat_map(move |level| Self::row(Some(level), size))
    }

    fn count(level: Option<u8>, size: u64) -> u64 {
        size.checked_shr(u32::from(level.unwrap_or(0)) * HEIGHT)
            .unwrap_or(0)
    }

    /// The positions that it covers in its level, if a log of `size` has them all.
    pub fn span(&self, size: u64) -> Option<Range<u64>> {
        let start = self.number.checked_mul(WIDTH)?;
        let end = start.checked_add(self.width)?;
        (end <= Self::count(self.level, size)).then_some(start..end)
    }

    /// The content of a tile of hashes.
    pub fn hashes(&self, tree: &Tree) -> Option<Vec<u8>> {
        let span = self.span(tree.size())?;
        let level = tree.level(u32::from(self.level?) * HEIGHT);
        level
            .get(span.start as usize..span.end as usize)
            .map(concatenated)
    }
}

/// The content of a bundle: each entry after its length as a big-endian 16-bit integer.
pub fn bundle(entries: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Vec<u8> {
    let mut out = Vec::new();
    for entry in entries {
        let entry = entry.as_ref();
        out.extend((entry.len() as u16).to_be_bytes());
        out.extend(entry);
    }
    out
}

/// The entries of a bundle, up to any that is cut short, and the bytes left over.
pub fn unbundle(mut bytes: &[u8]) -> (Vec<&[u8]>, &[u8]) {
    let mut entries = Vec::new();
    while let Some((length, rest)) = bytes.split_first_chunk()
        && let Some((entry, rest)) = rest.split_at_checked(u16::from_be_bytes(*length).into())
    {
        entries.push(entry);
        bytes = rest;
    }
    (entries, bytes)
}

impl fmt::Display for Tile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.level {
            Some(level) => write!(f, "tile/{level}/")?,
            None => f.write_str("tile/entries/")?,
        }
        for group in (1..=self.number.max(1).ilog(1000)).rev() {
            write!(f, "x{:03}/", self.number / 1000u64.pow(group) % 1000)?;
        }
        write!(f, "{:03}", self.number % 1000)?;
        if self.width < WIDTH {
            write!(f, ".p/{}", self.width)
        } else {
            Ok(())
        }
    }
}

impl FromStr for Tile {
    type Err = Expected;

    fn from_str(path: &str) -> Result<Self, Expected> {
        let read = || {
            let (level, rest) = path.strip_prefix("tile/")?.split_once('/')?;
            let (number, width) = rest.split_once(".p/").unwrap_or((rest, "256"));
            let tile = Self {
                level: level.parse().ok().filter(|level| *level < 64),
                number: number.replace(['x', '/'], "").parse().ok()?,
                width: width.parse().ok()?,
            };
            (tile.width > 0 && tile.to_string() == path).then_some(tile)
        };
        read().ok_or(Expected("a tile's path, such as tile/0/x001/234.p/5"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tile_has_exactly_one_path() {
        let tile = Tile {
            level: Some(1),
            number: 1_234_067,
            width: 8,
        };
        assert_eq!("tile/1/x001/x234/067.p/8".parse(), Ok(tile));
        for path in [
            "tile/0/0",
            "tile/0/x000/001",
            "tile/0/000.p/256",
            "tile/0/000.p/0",
            "tile/x/000",
            "tile/64/000",
        ] {
            assert!(path.parse::<Tile>().is_err(), "{path}");
        }
    }
}
