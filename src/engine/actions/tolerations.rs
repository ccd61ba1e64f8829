//! `tolerations`: appended unless one already covers them.

use super::{Item, Reason, Turn};
use crate::pod::Toleration;

pub fn add<'a>(turn: &mut Turn<'a, '_>, toleration: &'a Toleration<'a>) {
    let draft = &mut turn.pass.draft;
    let outcome = if draft.all_tolerations().any(|existing| existing.covers(toleration)) {
        Err(Reason::AlreadySet)
    } else {
        draft.tolerations.push(toleration);
        Ok(())
    };
    turn.record(Item::Toleration(toleration), outcome);
}
