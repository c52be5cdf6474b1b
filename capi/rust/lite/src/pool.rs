//! One tensor, lent out row by row.

use std::collections::{BTreeMap, VecDeque};
use std::fmt;
use std::future::poll_fn;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Waker};

use crate::error::{Result, invalid};
use crate::handle::Handle;
use crate::tensor::{Tensor, TensorView, TensorViewMut};

/// Lends the items along a tensor's first axis, each to one user at a time.
pub struct TensorPool {
    /// Views of `whole` that do not overlap. Only the `Block` of its index uses each.
    rows: Vec<Handle>,
    whole: Tensor,
    state: Mutex<State>,
    tickets: AtomicU64,
}

struct State {
    free: VecDeque<usize>,
    waiting: BTreeMap<u64, Waker>,
}

impl TensorPool {
    /// A pool with one block for each item along the first axis. A block's first size is 1.
    pub fn new(whole: Tensor) -> Result<Self> {
        let layout = whole.layout()?;
        if layout.is_empty() {
            return Err(invalid!("a pool cannot be made of {layout:?}, which has no elements"));
        }
        let indices = 0..layout.shape()[0];
        let row = |index: usize| whole.handle.slice(&[index.into()]);
        let rows = indices.clone().map(row).collect::<Result<_>>()?;
        let state = Mutex::new(State { free: indices.collect(), waiting: BTreeMap::new() });
        Ok(Self { rows, whole, state, tickets: AtomicU64::new(0) })
    }

    /// How many blocks are free.
    pub fn available(&self) -> usize {
        self.lock().free.len()
    }

    /// A block, if one is free. It holds what its last user left.
    pub fn try_get(&self) -> Option<Block<'_>> {
        let index = self.lock().free.pop_front()?;
        Some(Block { pool: self, index })
    }

    /// A block, as soon as one is free. Dropping the future loses none.
    pub async fn get(&self) -> Block<'_> {
        let ticket = Ticket { pool: self, number: self.tickets.fetch_add(1, Ordering::Relaxed) };
        let index = poll_fn(|context| ticket.poll(context)).await;
        Block { pool: self, index }
    }

    /// All blocks as one tensor, such as a batch. The borrow shows that none is lent.
    pub fn whole(&mut self) -> TensorViewMut<'_> {
        self.whole.view_mut()
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl fmt::Debug for TensorPool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "TensorPool({:?}, {} free)", self.whole, self.available())
    }
}

/// A place among the waiting. Wakers may run any code, so none is dropped under the lock.
struct Ticket<'a> {
    pool: &'a TensorPool,
    number: u64,
}

impl Ticket<'_> {
    fn poll(&self, context: &Context<'_>) -> Poll<usize> {
        let waker = context.waker().clone();
        let mut state = self.pool.lock();
        if let Some(index) = state.free.pop_front() {
            return Poll::Ready(index);
        }
        let _replaced = state.waiting.insert(self.number, waker);
        drop(state);
        Poll::Pending
    }
}

impl Drop for Ticket<'_> {
    fn drop(&mut self) {
        let _waker = self.pool.lock().waiting.remove(&self.number);
    }
}

/// One item of a [`TensorPool`], which it returns to when dropped.
#[derive(Debug)]
pub struct Block<'a> {
    pool: &'a TensorPool,
    index: usize,
}

impl Block<'_> {
    /// Its place along the pool's first axis.
    pub fn index(&self) -> usize {
        self.index
    }

    /// The block, to read.
    pub fn view(&self) -> TensorView<'_> {
        Tensor::wrap(self.handle())
    }

    /// The block, to write.
    pub fn view_mut(&mut self) -> TensorViewMut<'_> {
        Tensor::wrap(self.handle())
    }

    fn handle(&self) -> Handle {
        self.pool.rows[self.index].alias()
    }
}

impl Drop for Block<'_> {
    /// Wakes all who wait: any one of them might be dropped before it takes the block.
    fn drop(&mut self) {
        let mut state = self.pool.lock();
        state.free.push_back(self.index);
        let waiting = std::mem::take(&mut state.waiting);
        drop(state);
        waiting.into_values().for_each(Waker::wake);
    }
}
