//! Shares the machine's cores among the tests on a control plane. Most of them wait more than they work.

use std::sync::{Condvar, LazyLock, Mutex, PoisonError};

const PLACES_PER_CORE: usize = 4;

static FREE: LazyLock<Mutex<usize>> = LazyLock::new(|| {
    (PLACES_PER_CORE * std::thread::available_parallelism().map_or(1, usize::from)).into()
});
static FREED: Condvar = Condvar::new();
/// Held by the test that is next, so that light tests do not keep overtaking a heavy one.
static NEXT: Mutex<()> = Mutex::new(());

pub struct Turn {
    places: usize,
}

impl Turn {
    pub fn light() -> Self {
        Self::wait_for(1)
    }

    /// For a test that keeps most of a core busy.
    pub fn heavy() -> Self {
        Self::wait_for(PLACES_PER_CORE - 1)
    }

    fn wait_for(places: usize) -> Self {
        let _next = NEXT.lock().unwrap_or_else(PoisonError::into_inner);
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
