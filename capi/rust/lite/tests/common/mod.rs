//! The sample model, and what it must compute.

#![allow(dead_code, reason = "each test program uses a part")]

use std::fmt::Debug;
use std::path::{Path, PathBuf};

use lite::{Error, Network, Result, Tensor};

pub fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../..").join(path)
}

/// A model of the repository. For the runtime, tests/test_rust.py has compiled it into a folder.
pub fn model(path: &str) -> PathBuf {
    if !cfg!(feature = "runtime") {
        return in_repository(path);
    }
    Path::new(&std::env::var_os("LITE_TEST_COMPILED").expect("pytest runs these tests")).join(path)
}

/// An empty folder.
pub fn scratch(name: &str) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    if folder.exists() {
        std::fs::remove_dir_all(&folder).unwrap();
    }
    std::fs::create_dir_all(&folder).unwrap();
    folder
}

pub fn digits_path() -> PathBuf {
    model("models/digits.mge")
}

pub fn digits() -> Result<Network> {
    Network::builder().build(digits_path())
}

/// A batch of the sample image, whose 64 floats end its file.
pub fn sevens(count: usize) -> Result<Tensor> {
    let file = std::fs::read(in_repository("models/seven.npy")).unwrap();
    let floats = file[file.len() - 256..].chunks(4);
    let pixels: Vec<_> =
        floats.map(|bytes| f32::from_le_bytes(bytes.try_into().unwrap())).collect();
    Tensor::from_slice(&[count, 1, 8, 8], &pixels.repeat(count))
}

pub fn feed_sevens(network: &mut Network, count: usize) -> Result<()> {
    network.input("pixels")?.copy_from(&sevens(count)?)
}

#[track_caller]
pub fn assert_sevens(network: &Network, count: usize) {
    assert_eq!(network.output("digit").unwrap().as_slice::<i32>().unwrap(), vec![7; count]);
    let probabilities = network.output("probabilities").unwrap();
    assert_eq!(probabilities.layout().unwrap().shape(), [count, 10]);
    for row in probabilities.as_slice::<f32>().unwrap().chunks(10) {
        assert!(row[7] > 0.999 && (row.iter().sum::<f32>() - 1.0).abs() < 1e-5, "{row:?}");
    }
}

#[track_caller]
pub fn assert_invalid<T: Debug>(result: Result<T>, words: &str) {
    assert!(
        matches!(&result, Err(Error::InvalidInput(text)) if text.contains(words)),
        "{result:?}"
    );
}

#[track_caller]
pub fn assert_failed<T: Debug>(result: Result<T>, words: &str) {
    assert!(matches!(&result, Err(Error::Failed(text)) if text.contains(words)), "{result:?}");
}
