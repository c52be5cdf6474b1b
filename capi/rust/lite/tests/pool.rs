//! The tensor pool.

#![forbid(unsafe_code)]

mod common;

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::task::{Context, Poll, Wake, Waker};
use std::thread;

use common::*;
use lite::{DataType, Layout, Result, Tensor, TensorPool};
use pollster::block_on;

fn pool(shape: &[usize], data_type: DataType) -> Result<TensorPool> {
    TensorPool::new(Tensor::zeros(Layout::new(shape, data_type)?)?)
}

#[test]
fn blocks_make_a_batch() -> Result<()> {
    let (mut pool, mut network) = (pool(&[2, 1, 8, 8], DataType::F32)?, digits()?);
    let mut blocks = [pool.try_get().unwrap(), pool.try_get().unwrap()];
    assert!(pool.try_get().is_none() && pool.available() == 0);
    for (index, block) in blocks.iter_mut().enumerate() {
        assert_eq!(block.index(), index);
        block.view_mut().copy_from(&sevens(1)?)?;
    }
    drop(blocks);
    assert_eq!(pool.available(), 2);
    network.input("pixels")?.copy_from(&pool.whole())?;
    network.run()?;
    assert_sevens(&network, 2);
    Ok(())
}

#[test]
fn a_future_of_a_block_moves_to_another_thread() -> Result<()> {
    let pool = pool(&[1, 4], DataType::U8)?;
    let (mut held, next) = (pool.try_get().unwrap(), pool.get());
    thread::scope(|scope| {
        let waiter = scope.spawn(|| block_on(next).view().to_vec::<u8>());
        held.view_mut().copy_from_slice(&[1u8, 2, 3, 4])?;
        drop(held);
        assert_eq!(waiter.join().unwrap()?, [1, 2, 3, 4]);
        Ok(())
    })
}

#[test]
fn a_pool_needs_elements() {
    assert_invalid(pool(&[], DataType::U8), "no elements");
    assert_invalid(pool(&[0, 4], DataType::U8), "no elements");
}

#[test]
fn no_two_threads_hold_one_block() -> Result<()> {
    let mut pool = pool(&[2, 16], DataType::I32)?;
    let count = || -> Result<()> {
        for _ in 0..100 {
            let mut block = block_on(pool.get());
            let seen = block.view().as_slice::<i32>()?[0];
            thread::yield_now();
            block.view_mut().as_mut_slice::<i32>()?.fill(seen + 1);
        }
        Ok(())
    };
    thread::scope(|scope| {
        let threads = [(); 5].map(|()| scope.spawn(count));
        threads.into_iter().try_for_each(|thread| thread.join().unwrap())
    })?;
    assert_eq!(pool.whole().as_slice::<i32>()?.iter().sum::<i32>(), 5 * 100 * 16);
    Ok(())
}

#[test]
fn a_waiter_that_gives_up_does_not_strand_the_next() -> Result<()> {
    struct Flag(AtomicBool);
    impl Wake for Flag {
        fn wake(self: Arc<Self>) {
            self.0.store(true, SeqCst);
        }
    }
    let (pool, woken) = (pool(&[1, 4], DataType::U8)?, Arc::new(Flag(false.into())));
    let (held, waker) = (pool.try_get().unwrap(), Waker::from(Arc::clone(&woken)));
    let (mut first, mut second) = (Box::pin(pool.get()), pin!(pool.get()));
    assert!(first.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
    assert!(second.as_mut().poll(&mut Context::from_waker(&waker)).is_pending());
    drop(held);
    drop(first);
    assert!(woken.0.load(SeqCst));
    assert!(matches!(second.poll(&mut Context::from_waker(&waker)), Poll::Ready(_)));
    Ok(())
}
