//! Asynchronous runs, and futures that are given up.

#![forbid(unsafe_code)]
#![allow(clippy::forget_non_drop, reason = "forgetting must stay safe if `Run` gains a `Drop`")]

mod common;

use std::{mem, thread};

use common::*;
use lite::{DataType, Error, Layout, Network, Result, Run, Tensor};
use pollster::block_on;

/// Enough work that the test goes on while the run is under way.
const MANY: usize = 2000;

const WAYS_TO_GIVE_UP: [fn(Run<'_>); 2] = [|run| drop(run), |run| mem::forget(run)];

#[test]
fn async_and_blocking_passes_take_turns() -> Result<()> {
    let mut network = digits()?;
    for count in 1..4 {
        feed_sevens(&mut network, count)?;
        block_on(network.run_async())?;
        assert_sevens(&network, count);
        feed_sevens(&mut network, 4)?;
        network.run()?;
        assert_sevens(&network, 4);
    }
    Ok(())
}

#[test]
fn a_future_moves_to_another_thread() -> Result<()> {
    let mut network = digits()?;
    feed_sevens(&mut network, MANY)?;
    let run = network.run_async();
    thread::scope(|scope| scope.spawn(|| block_on(run)).join().unwrap())?;
    assert_sevens(&network, MANY);
    Ok(())
}

#[test]
fn an_error_reaches_the_future_or_else_the_outputs() -> Result<()> {
    let mut network = digits()?;
    network.input("pixels")?.set_layout(Layout::new(&[1, 3, 8, 8], DataType::F32)?)?;
    assert!(matches!(block_on(network.run_async()), Err(Error::Failed(_))));
    for give_up in WAYS_TO_GIVE_UP {
        feed_sevens(&mut network, 1)?;
        block_on(network.run_async())?;
        network.input("pixels")?.set_layout(Layout::new(&[1, 3, 8, 8], DataType::F32)?)?;
        give_up(network.run_async());
        assert!(matches!(network.output("digit"), Err(Error::Failed(_))));
    }
    Ok(())
}

/// Calls `then` at once after giving up a run on `MANY` sevens, in each way.
fn mid_run(then: impl Fn(Network) -> Result<()>) -> Result<()> {
    WAYS_TO_GIVE_UP.into_iter().try_for_each(|give_up| {
        let mut network = digits()?;
        feed_sevens(&mut network, MANY)?;
        give_up(network.run_async());
        then(network)
    })
}

#[test]
fn reading_an_output_mid_run_waits() -> Result<()> {
    mid_run(|network| {
        assert_sevens(&network, MANY);
        Ok(())
    })
}

#[test]
fn taking_an_output_mid_run_waits() -> Result<()> {
    mid_run(|mut network| {
        let mut taken = Tensor::from_slice(&[1], &[0])?;
        network.swap_output("digit", &mut taken)?;
        assert_eq!(taken.as_slice::<i32>()?, [7; MANY]);
        Ok(())
    })
}

#[test]
fn changing_an_input_mid_run_does_not_reach_the_pass() -> Result<()> {
    mid_run(|mut network| {
        let mut input = network.input("pixels")?;
        input.as_mut_slice::<f32>()?.fill(f32::NAN);
        input.set_layout(Layout::new(&[2 * MANY, 1, 8, 8], DataType::F32)?)?;
        drop(input);
        assert_sevens(&network, MANY);
        Ok(())
    })
}

#[test]
fn running_again_mid_run_waits_its_turn() -> Result<()> {
    mid_run(|mut network| {
        block_on(network.run_async())?;
        mem::forget(network.run_async());
        network.run()?;
        assert_sevens(&network, MANY);
        Ok(())
    })
}

#[test]
fn sharing_and_dropping_a_network_mid_run_is_safe() -> Result<()> {
    mid_run(|mut network| {
        let mut copy = Network::builder().build_sharing_weights(&network)?;
        mem::forget(network.run_async());
        drop(network);
        feed_sevens(&mut copy, 1)?;
        copy.run()?;
        assert_sevens(&copy, 1);
        Ok(())
    })
}
