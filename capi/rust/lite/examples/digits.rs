//! Reads a handwritten seven: `cargo run --example digits -- ../../models/digits.mge`

#![forbid(unsafe_code)]

use std::error::Error;
use std::process::ExitCode;

use lite::Network;

#[rustfmt::skip]
const PIXELS: [u8; 64] = [
    0, 0,  5, 16, 12,  2, 0, 0,
    0, 0,  4, 11, 16, 10, 0, 0,
    0, 0,  0,  0, 14, 11, 0, 0,
    0, 0,  2,  4, 14, 14, 2, 0,
    0, 0, 13, 16, 16, 10, 4, 0,
    0, 0,  3, 10, 14,  0, 0, 0,
    0, 0,  0, 15,  5,  0, 0, 0,
    0, 0,  6, 11,  0,  0, 0, 0,
];

fn classify() -> Result<(), Box<dyn Error>> {
    let model = std::env::args_os().nth(1).ok_or("usage: digits MODEL")?;
    let mut network = Network::builder().build(model)?;
    network.input("pixels")?.copy_from_slice(&PIXELS.map(f32::from))?;
    network.run()?;

    let digit = network.output("digit")?.as_slice::<i32>()?[0];
    let probability = network.output("probabilities")?.as_slice::<f32>()?[digit as usize];
    println!("digit {digit}, probability {probability:.4}");
    Ok(())
}

fn main() -> ExitCode {
    match classify() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{error}");
            ExitCode::FAILURE
        }
    }
}
