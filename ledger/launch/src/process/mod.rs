//! Running a server so that neither it nor anything that it starts outlives its user.
//!
//! Capture, the guard and the gateway all start a [`Child`], and differ only in their [`Watcher`].

mod child;
mod lines;
mod outbox;
mod stderr;

pub(crate) use self::child::Process;
pub use self::{
    child::{Child, Watcher},
    lines::{Line, Lines, MAX_MESSAGE_BYTES},
    outbox::Outbox,
};
