//! Options, and the kinds of error.

#![forbid(unsafe_code)]

mod common;

use std::{env, fs, process};

use common::*;
use lite::{DataType, ErrorKind, Layout, Network, NetworkBuilder, Precision, Result};

#[test]
fn the_library_knows_every_typed_option() -> Result<()> {
    let folder = env::temp_dir().join(format!("lite-options-{}", process::id()));
    let mut network = Network::builder()
        .device_name("cpu")
        .deterministic(true)
        .search_kernels(true)
        .reuse_memory(false)
        .assertions(false)
        .cuda_graph(false)
        .low_memory(true)
        .use_settings(false)
        .verify_passes(false)
        .skip_passes(["all"])
        .print_after([""; 0])
        .precision(Precision::Float32)
        .memory_limit(1 << 30)
        .cache_dir(&folder)
        .outputs(["probabilities"])
        .outputs(["digit"])
        .build(digits_path())?;
    feed_sevens(&mut network, 1)?;
    network.run()?;
    assert_eq!(Vec::from_iter(network.output_names()), ["digit"]);
    assert_eq!(network.output("digit")?.to_vec::<i32>()?, [7]);
    if !cfg!(feature = "runtime") {
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
        fs::remove_dir_all(folder).unwrap();
    }
    Ok(())
}

#[test]
fn a_bad_option_is_an_error() {
    let (new, path) = (Network::builder, digits_path());
    assert_failed(new().option("thread", "2").build(&path), "no option");
    assert_failed(new().precision(Precision::Float16).build(&path), "cannot compute in float16");
    #[cfg(not(feature = "runtime"))]
    assert_failed(new().writer("0.0.0").build(&path), "0.0.0");
    assert_invalid(new().option("stream", "1").build(&path), "unsafe");
}

#[test]
fn errors_have_kinds() -> Result<()> {
    let kind = |builder: NetworkBuilder| builder.build(digits_path()).unwrap_err().kind();
    let new = Network::builder;
    assert_eq!(new().build("no/such.mge").unwrap_err().kind(), ErrorKind::File);
    assert_eq!(new().build_from_memory(b"no model").unwrap_err().kind(), ErrorKind::InvalidModel);
    assert_eq!(kind(new().device_name("cuda:999")), ErrorKind::DeviceUnavailable);
    assert_eq!(kind(new().outputs(["digits"])), ErrorKind::InvalidInput);
    assert_eq!(kind(new().threads(0)), ErrorKind::InvalidInput);

    let mut network = new().memory_limit(1 << 20).build(digits_path())?;
    network.input("pixels")?.set_layout(Layout::new(&[4096, 1, 8, 8], DataType::F32)?)?;
    assert_eq!(pollster::block_on(network.run_async()).unwrap_err().kind(), ErrorKind::OutOfMemory);
    Ok(())
}
