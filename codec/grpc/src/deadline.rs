//! A deadline for a whole call. tonic's own timeouts end when the response's headers arrive.

use std::pin::Pin;
use std::task::Poll;
use std::time::Duration;

use futures_util::{Stream, stream};
use tokio::time::{Instant, sleep_until, timeout_at};
use tonic::Status;
use tonic::metadata::MetadataMap;

/// The longest timeout that gRPC's header can hold.
const MAX_TIMEOUT: Duration = Duration::from_secs(99_999_999 * 3600);

/// When a call must have ended, if ever.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Deadline(Option<Instant>);

/// The shorter of the timeout in a request's metadata and this side's own.
pub(crate) fn timeout_of(metadata: &MetadataMap, own: Option<Duration>) -> Option<Duration> {
    let header = metadata
        .get("grpc-timeout")
        .and_then(|value| value.to_str().ok());
    let timeouts = [header.and_then(parse_timeout), own];
    timeouts
        .into_iter()
        .flatten()
        .filter(|&timeout| timeout <= MAX_TIMEOUT)
        .min()
}

/// A number and a unit. As tonic does, this takes a malformed header for none.
fn parse_timeout(header: &str) -> Option<Duration> {
    let (number, unit) = header.split_at_checked(header.len().checked_sub(1)?)?;
    let unit = match unit {
        "H" => Duration::from_secs(3600),
        "M" => Duration::from_secs(60),
        "S" => Duration::from_secs(1),
        "m" => Duration::from_millis(1),
        "u" => Duration::from_micros(1),
        "n" => Duration::from_nanos(1),
        _ => return None,
    };
    unit.checked_mul(number.parse().ok()?)
}

impl Deadline {
    pub(crate) fn after(timeout: Option<Duration>) -> Self {
        Self(timeout.and_then(|timeout| Instant::now().checked_add(timeout)))
    }

    /// What `work` gives, unless the deadline comes first.
    pub(crate) async fn run<T>(self, work: impl Future<Output = T>) -> Result<T, Status> {
        match self.0 {
            None => Ok(work.await),
            // Work that is always ready would never be timed out.
            Some(_) if self.has_passed() => Err(exceeded()),
            Some(deadline) => timeout_at(deadline, work).await.map_err(|_| exceeded()),
        }
    }

    /// `items` until the deadline or their first error. From then on it repeats that error, so that
    /// a failed call never looks like one that has ended well.
    pub(crate) fn guard<T>(
        self,
        items: impl Stream<Item = Result<T, Status>> + Send + 'static,
    ) -> impl Stream<Item = Result<T, Status>> + Send {
        let mut timer = self.0.map(|deadline| Box::pin(sleep_until(deadline)));
        let mut state: Result<Pin<Box<_>>, Status> = Ok(Box::pin(items));
        stream::poll_fn(move |task| {
            let items = match &mut state {
                Ok(items) => items,
                Err(failure) => return Poll::Ready(Some(Err(failure.clone()))),
            };
            let next = items.as_mut().poll_next(task);
            let is_late = timer
                .as_mut()
                .is_some_and(|timer| timer.as_mut().poll(task).is_ready());
            let failure = match next {
                Poll::Ready(None) => return next,
                // After the deadline, any other failure is one of its effects.
                _ if is_late || self.has_passed() => exceeded(),
                Poll::Ready(Some(Err(failure))) => failure,
                _ => return next,
            };
            state = Err(failure.clone());
            Poll::Ready(Some(Err(failure)))
        })
    }

    fn has_passed(self) -> bool {
        self.0.is_some_and(|deadline| deadline <= Instant::now())
    }
}

fn exceeded() -> Status {
    Status::deadline_exceeded("the call's deadline has passed")
}
