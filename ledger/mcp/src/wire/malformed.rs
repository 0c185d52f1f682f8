//! Why a message is refused.

/// Why bytes are not a message. The text never quotes them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Malformed {
    /// Not JSON in UTF-8.
    #[error("it is not valid JSON")]
    Syntax,
    /// Past the limit on size.
    #[error("it is over the limit of 64 MiB")]
    TooLarge,
    /// Past the limit on nesting.
    #[error("it is nested over the limit of 128 levels")]
    TooDeep,
    /// An object has one key twice.
    #[error("it has a duplicate key")]
    DuplicateKey,
    /// A key that a reader which ignores case would take for one of the protocol's.
    #[error("it has a key that differs from `{0}` only in case")]
    FoldedKey(&'static str),
    /// Valid JSON of the wrong shape.
    #[error("{0}")]
    Shape(&'static str),
}
