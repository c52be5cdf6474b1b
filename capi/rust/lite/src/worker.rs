//! Runs a network, on the caller's thread or on one of its own.
//!
//! The library's async callback is not used: `LITE_forward` compiles for a new shape before it
//! returns, which would stall an executor, and the callback is not told of a failure.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Waker};
use std::thread;

use crate::error::{Error, Result};

pub(crate) struct Worker {
    shared: Arc<Shared>,
    has_thread: bool,
}

struct Shared {
    compute: Box<dyn Fn() -> Result<()> + Send + Sync>,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    requested: bool,
    running: bool,
    closed: bool,
    /// How the last run ended.
    error: Option<Error>,
    waker: Option<Waker>,
}

impl State {
    fn is_busy(&self) -> bool {
        self.requested || self.running
    }

    fn outcome(&self) -> Result<()> {
        self.error.clone().map_or(Ok(()), Err)
    }
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn lock_when(&self, ready: impl Fn(&State) -> bool) -> MutexGuard<'_, State> {
        let state = self.changed.wait_while(self.lock(), |state| !ready(state));
        state.unwrap_or_else(PoisonError::into_inner)
    }

    fn serve(&self) {
        loop {
            let mut state = self.lock_when(|state| state.requested || state.closed);
            if state.closed {
                return;
            }
            (state.requested, state.running) = (false, true);
            drop(state);

            let error = (self.compute)().err();

            let mut state = self.lock();
            (state.running, state.error) = (false, error);
            let waker = if state.is_busy() { None } else { state.waker.take() };
            drop(state);
            self.changed.notify_all();
            if let Some(waker) = waker {
                // A waker that panics must not end the thread that later runs wait for.
                let _ = catch_unwind(AssertUnwindSafe(|| waker.wake()));
            }
        }
    }
}

impl Worker {
    /// `compute` is never called twice at once, nor after the worker is dropped. It must not panic.
    pub fn new(compute: impl Fn() -> Result<()> + Send + Sync + 'static) -> Self {
        let shared =
            Shared { compute: Box::new(compute), state: Mutex::default(), changed: Condvar::new() };
        Self { shared: Arc::new(shared), has_thread: false }
    }

    /// Waits until no run is under way, and returns how the last one ended.
    pub fn settle(&self) -> Result<()> {
        self.shared.lock_when(|state| !state.is_busy()).outcome()
    }

    /// Runs the network on this thread, after any run that is under way.
    pub fn run(&mut self) -> Result<()> {
        let _ = self.settle();
        let outcome = (self.shared.compute)();
        self.shared.lock().error = outcome.clone().err();
        outcome
    }

    /// Has the worker's thread start a run, after any that is under way. Does not block.
    pub fn start(&mut self) {
        if !self.has_thread {
            let shared = Arc::clone(&self.shared);
            let spawned = thread::Builder::new().name("lite".into()).spawn(move || shared.serve());
            if let Err(error) = spawned {
                self.shared.lock().error =
                    Some(Error::Failed(format!("cannot start a thread: {error}")));
                return;
            }
            self.has_thread = true;
        }
        self.shared.lock().requested = true;
        self.shared.changed.notify_all();
    }

    /// [`settle`](Self::settle) for a future.
    pub fn poll(&self, context: &Context<'_>) -> Poll<Result<()>> {
        // A waker may run any code, so it is cloned and dropped outside the lock.
        let mut waker = Some(context.waker().clone());
        let mut state = self.shared.lock();
        if !state.is_busy() {
            return Poll::Ready(state.outcome());
        }
        std::mem::swap(&mut state.waker, &mut waker);
        Poll::Pending
    }
}

impl Drop for Worker {
    /// Does not join the thread: a waker may drop the network from that very thread.
    fn drop(&mut self) {
        self.shared.lock_when(|state| !state.is_busy()).closed = true;
        self.shared.changed.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
    use std::sync::mpsc::{Receiver, Sender, channel};
    use std::task::Wake;

    use super::*;

    /// Holds each run open until the test sends its outcome.
    struct Gate {
        started: Receiver<()>,
        finish: Sender<Result<()>>,
        ended: Arc<AtomicUsize>,
    }

    fn gated() -> (Worker, Gate) {
        let ((start, started), (finish, outcomes)) = (channel(), channel());
        let (outcomes, ended) = (Mutex::new(outcomes), Arc::new(AtomicUsize::new(0)));
        let count = Arc::clone(&ended);
        let worker = Worker::new(move || {
            start.send(()).unwrap();
            let outcome = outcomes.lock().unwrap().recv().unwrap();
            count.fetch_add(1, SeqCst);
            outcome
        });
        (worker, Gate { started, finish, ended })
    }

    struct Signal(Sender<()>);

    impl Wake for Signal {
        fn wake(self: Arc<Self>) {
            self.0.send(()).unwrap();
        }
    }

    #[test]
    fn a_failed_pass_wakes_its_task_with_the_error() {
        let ((mut worker, gate), (signal, woken)) = (gated(), channel());
        let waker = Waker::from(Arc::new(Signal(signal)));
        worker.start();
        assert!(worker.poll(&Context::from_waker(Waker::noop())).is_pending());
        assert!(worker.poll(&Context::from_waker(&waker)).is_pending());
        let failure = Err(Error::Failed("no".into()));
        gate.finish.send(failure.clone()).unwrap();
        woken.recv().unwrap();
        assert_eq!(worker.poll(&Context::from_waker(&waker)), Poll::Ready(failure));
    }

    #[test]
    fn a_pass_started_during_another_follows_it_and_has_its_own_outcome() {
        let (mut worker, gate) = gated();
        worker.start();
        gate.started.recv().unwrap();
        worker.start();
        gate.finish.send(Err(Error::Failed("the first".into()))).unwrap();
        gate.started.recv().unwrap();
        assert!(worker.poll(&Context::from_waker(Waker::noop())).is_pending());
        gate.finish.send(Ok(())).unwrap();
        assert_eq!((worker.settle(), gate.ended.load(SeqCst)), (Ok(()), 2));
    }

    #[test]
    fn dropping_waits_for_the_pass() {
        let (mut worker, Gate { started, finish, ended }) = gated();
        worker.start();
        started.recv().unwrap();
        let releaser = thread::spawn(move || finish.send(Ok(())).unwrap());
        drop(worker);
        assert_eq!(ended.load(SeqCst), 1);
        releaser.join().unwrap();
        assert!(started.recv().is_err(), "the thread ends, and drops the function");
    }
}
