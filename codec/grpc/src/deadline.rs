//! A deadline for a whole call.
//!
//! tonic's own timeouts end when the response's headers arrive. In a streaming call that is before
//! any tensor has moved, so both sides keep the time themselves.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::Stream;
use tokio::time::{Instant, Sleep, sleep_until, timeout_at};
use tonic::Status;
use tonic::metadata::MetadataMap;

/// The longest timeout that gRPC's header can hold: eight digits of hours.
const MAX_TIMEOUT: Duration = Duration::from_secs(99_999_999 * 3600);

/// When a call must have ended, if ever.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Deadline(Option<Instant>);

impl Deadline {
    /// The deadline of a call that starts now.
    pub(crate) fn after(timeout: Option<Duration>) -> Self {
        Self(timeout.and_then(|timeout| Instant::now().checked_add(timeout)))
    }

    /// Runs `work`, and fails if the deadline comes first.
    pub(crate) async fn run<T>(self, work: impl Future<Output = T>) -> Result<T, Status> {
        let Some(deadline) = self.0 else {
            return Ok(work.await);
        };
        // `timeout_at` polls the work first, so work that is always ready would never time out.
        if self.has_passed() {
            return Err(exceeded());
        }
        timeout_at(deadline, work).await.map_err(|_| exceeded())
    }

    /// Makes `stream` fail at the deadline.
    pub(crate) fn guard<S>(self, stream: S) -> Guarded<S> {
        Guarded {
            deadline: self,
            timer: self.0.map(|deadline| Box::pin(sleep_until(deadline))),
            state: State::Open(Box::pin(stream)),
        }
    }

    fn has_passed(self) -> bool {
        self.0.is_some_and(|deadline| deadline <= Instant::now())
    }
}

/// Yields the items of a stream until the deadline, or until its first error. From then on it
/// repeats that error, so that a failed call never looks like one that has ended well.
pub(crate) struct Guarded<S> {
    deadline: Deadline,
    /// Wakes the task at the deadline.
    timer: Option<Pin<Box<Sleep>>>,
    state: State<S>,
}

enum State<S> {
    Open(Pin<Box<S>>),
    /// The stream has been dropped, which stops any task that it owned.
    Failed(Status),
}

impl<S> Guarded<S> {
    /// Whether the deadline has passed. If not, the task will be woken when it does.
    fn is_late(&mut self, task: &mut Context<'_>) -> bool {
        match &mut self.timer {
            // A timer counts in whole milliseconds, so the clock can be ahead of it.
            Some(timer) => timer.as_mut().poll(task).is_ready() || self.deadline.has_passed(),
            None => false,
        }
    }
}

impl<T, S: Stream<Item = Result<T, Status>>> Stream for Guarded<S> {
    type Item = Result<T, Status>;

    fn poll_next(mut self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let next = match &mut self.state {
            State::Open(stream) => stream.as_mut().poll_next(task),
            State::Failed(failure) => return Poll::Ready(Some(Err(failure.clone()))),
        };
        if let Poll::Ready(None) = next {
            return next;
        }

        // The deadline is looked at first, since any other failure after it is one of its effects.
        let failure = if self.is_late(task) {
            exceeded()
        } else if let Poll::Ready(Some(Err(failure))) = next {
            failure
        } else {
            return next;
        };
        self.state = State::Failed(failure.clone());
        Poll::Ready(Some(Err(failure)))
    }
}

/// The shorter of the timeout in a request's metadata and this side's own. A timeout that is too
/// long for gRPC's header counts as none.
pub(crate) fn shorter_timeout(metadata: &MetadataMap, own: Option<Duration>) -> Option<Duration> {
    [requested_timeout(metadata), own]
        .into_iter()
        .flatten()
        .filter(|&timeout| timeout <= MAX_TIMEOUT)
        .min()
}

/// Reads the header `grpc-timeout`, which is a number and one letter for the unit, such as `250m`.
/// A malformed header is ignored, as it is by tonic.
fn requested_timeout(metadata: &MetadataMap) -> Option<Duration> {
    let header = metadata.get("grpc-timeout")?.to_str().ok()?;
    let digit_count = header.len().checked_sub(1)?;
    let (digits, letter) = header.split_at_checked(digit_count)?;
    let unit = match letter {
        "H" => Duration::from_secs(3600),
        "M" => Duration::from_secs(60),
        "S" => Duration::from_secs(1),
        "m" => Duration::from_millis(1),
        "u" => Duration::from_micros(1),
        "n" => Duration::from_nanos(1),
        _ => return None,
    };
    let unit_count = digits.parse().ok()?;
    unit.checked_mul(unit_count)
}

fn exceeded() -> Status {
    Status::deadline_exceeded("the call's deadline has passed")
}
