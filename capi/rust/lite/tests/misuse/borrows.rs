//! Uses that outlive or alias what they borrow.

#![forbid(unsafe_code)]

use std::{mem, thread};

use lite::*;

fn write_through_a_slice_while_reading(mut tensor: Tensor) -> Result<u8> {
    let values = tensor.as_slice::<u8>()?;
    tensor.slice_mut(s![0])?.fill_zero()?; //~ E0502
    Ok(values[0])
}

fn two_writable_slices(mut tensor: Tensor) -> Result<()> {
    let mut first = tensor.slice_mut(s![0])?;
    let second = tensor.slice_mut(s![0])?; //~ E0499
    first.copy_from(&second)
}

fn elements_outlive_their_tensor(tensor: Tensor) -> Result<u8> {
    let values = tensor.as_slice::<u8>()?;
    drop(tensor); //~ E0505
    Ok(values[0])
}

fn elements_survive_a_new_layout(mut tensor: Tensor, layout: Layout) -> Result<u8> {
    let values = tensor.as_slice::<u8>()?;
    tensor.set_layout(layout)?; //~ E0502
    Ok(values[0])
}

fn output_outlives_its_network(network: Network) -> Result<TensorView<'static>> {
    network.output("y") //~ E0515
}

fn input_outlives_its_network(mut network: Network) -> Result<()> {
    let mut input = network.input("x")?;
    drop(network); //~ E0505
    input.fill_zero()
}

fn one_input_twice(mut network: Network) -> Result<()> {
    let mut first = network.input("x")?;
    let second = network.input("x")?; //~ E0499
    first.copy_from(&second)
}

fn output_survives_a_pass(mut network: Network) -> Result<Vec<f32>> {
    let output = network.output("y")?;
    network.run()?; //~ E0502
    output.to_vec()
}

fn input_survives_a_pass(mut network: Network) -> Result<()> {
    let mut input = network.input("x")?;
    mem::forget(network.run_async()); //~ E0499
    input.fill_zero()
}

fn lent_memory_is_still_read(mut network: Network, mut tensor: Tensor) -> Result<u8> {
    let values = tensor.as_slice::<u8>()?;
    network.input("x")?.swap(&mut tensor)?; //~ E0502
    Ok(values[0])
}

async fn run_again_during_a_pass(mut network: Network) -> Result<()> {
    let run = network.run_async();
    network.run()?; //~ E0499
    run.await
}

async fn read_during_a_pass(mut network: Network) -> Result<()> {
    let run = network.run_async();
    network.output("y")?; //~ E0502
    run.await
}

async fn drop_during_a_pass(mut network: Network) -> Result<()> {
    let run = network.run_async();
    drop(network); //~ E0505
    run.await
}

fn one_block_twice(mut block: Block<'_>) -> Result<()> {
    let mut first = block.view_mut();
    let second = block.view(); //~ E0502
    first.copy_from(&second)
}

fn view_outlives_its_block(mut block: Block<'_>) -> Result<()> {
    let mut view = block.view_mut();
    drop(block); //~ E0505
    view.fill_zero()
}

fn whole_pool_while_a_block_is_lent(mut pool: TensorPool) -> Result<Vec<u8>> {
    let block = pool.try_get().unwrap();
    pool.whole().fill_zero()?; //~ E0502
    block.view().to_vec()
}

fn threads_write_a_shared_tensor(tensor: &Tensor) {
    thread::scope(|scope| drop(scope.spawn(|| tensor.fill_zero()))); //~ E0596
}

fn threads_run_a_shared_network(network: &Network) {
    thread::scope(|scope| drop(scope.spawn(|| network.run()))); //~ E0596
}

fn threads_write_a_shared_input(network: &Network) {
    thread::scope(|scope| drop(scope.spawn(|| network.input("x").is_ok()))); //~ E0596
}
