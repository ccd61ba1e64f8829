//! Limits how many control planes run at once. Most tests wait more than they work, so a small
//! machine runs two of them well.

use std::sync::{Condvar, Mutex, PoisonError};

const PLACES: usize = 2;

static FREE: Mutex<usize> = Mutex::new(PLACES);
static FREED: Condvar = Condvar::new();

pub struct Turn {
    places: usize,
}

impl Turn {
    pub fn shared() -> Self {
        Self::wait_for(1)
    }

    /// For a test that keeps the machine busy, and whose counts another would disturb.
    pub fn alone() -> Self {
        Self::wait_for(PLACES)
    }

    fn wait_for(places: usize) -> Self {
        let free = FREE.lock().unwrap_or_else(PoisonError::into_inner);
        let free = FREED.wait_while(free, |free| *free < places);
        *free.unwrap_or_else(PoisonError::into_inner) -= places;
        Self { places }
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        *FREE.lock().unwrap_or_else(PoisonError::into_inner) += self.places;
        FREED.notify_all();
    }
}
