//! Whether this replica leads, as a channel from the election to the features that only a leader runs.

use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;

use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};

/// Carries the time until which this replica leads. The lead runs out by itself, so it ends in time
/// even if the election is stuck in a call.
pub type Announcer = watch::Sender<Option<Instant>>;

#[derive(Clone)]
pub struct Leadership(watch::Receiver<Option<Instant>>);

/// Something that only the leader does.
pub trait Feature {
    /// Never ends. It is dropped when the lead ends, and called anew when the lead comes back.
    fn lead(&mut self) -> impl Future<Output = ()> + Send;

    /// Called after each term.
    fn stand_down(&mut self) {}

    /// Finishes what the next leader must find in the cluster. Called if the replica stops while it leads.
    fn hand_over(&mut self) -> impl Future<Output = ()> + Send {
        async {}
    }
}

impl Leadership {
    pub fn channel() -> (Announcer, Self) {
        let (announcer, receiver) = watch::channel(None);
        (announcer, Self(receiver))
    }

    fn until(&self) -> Option<Instant> {
        self.0.borrow().filter(|end| Instant::now() < *end)
    }

    pub fn is_held(&self) -> bool {
        self.until().is_some()
    }

    /// Waits for ever once the election has ended.
    async fn changed(&mut self) {
        if self.0.changed().await.is_err() {
            std::future::pending().await
        }
    }

    /// Runs the work until it ends or the lead does, which gives `None`.
    pub async fn while_held<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let mut watched = self.clone();
        let mut lost = pin!(async move {
            while let Some(end) = watched.until() {
                let _ = timeout_at(end, watched.changed()).await;
            }
        });
        let mut work = pin!(work);
        // The clock is asked before every step, since a process that was frozen may wake for its work
        // before it wakes for the timer.
        poll_fn(|context| match self.is_held() && lost.as_mut().poll(context).is_pending() {
            true => work.as_mut().poll(context).map(Some),
            false => Poll::Ready(None),
        })
        .await
    }

    /// Runs the feature in each term of this replica, until `stop`.
    pub async fn drive(mut self, mut feature: impl Feature, stop: impl Future) {
        let terms = async {
            loop {
                while !self.is_held() {
                    self.changed().await;
                }
                self.while_held(feature.lead()).await;
                feature.stand_down();
            }
        };
        tokio::select! {
            () = terms => {}
            _ = stop => {}
        }
        self.while_held(feature.hand_over()).await;
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use tokio::time::sleep;

    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    /// Notes a `w` for each second of work, a `d` as it stands down and an `h` as it hands over.
    struct Diary<'a>(&'a mut String);

    impl Feature for Diary<'_> {
        async fn lead(&mut self) {
            loop {
                self.0.push('w');
                sleep(SECOND).await;
            }
        }

        fn stand_down(&mut self) {
            self.0.push('d');
        }

        async fn hand_over(&mut self) {
            self.0.push('h');
        }
    }

    /// Each announcement is the milliseconds for which the lead is held, and those until the next.
    async fn diary(announcements: &[(u64, u64)]) -> String {
        let ((announcer, leadership), mut notes) = (Leadership::channel(), String::new());
        let election = async {
            for &(held, pause) in announcements {
                announcer.send_replace(Some(Instant::now() + Duration::from_millis(held)));
                sleep(Duration::from_millis(pause)).await;
            }
        };
        leadership.drive(Diary(&mut notes), election).await;
        notes
    }

    #[tokio::test(start_paused = true)]
    async fn a_feature_works_only_while_the_lead_is_held_and_hands_over_only_then() {
        assert_eq!(diary(&[(1500, 1200), (1500, 1200)]).await, "wwwh");
        assert_eq!(diary(&[(1500, 5000)]).await, "wwd");
        assert_eq!(diary(&[(9000, 500), (0, 5000), (9000, 500)]).await, "wdwh");
    }
}
