//! Loading and blocking runs.

#![forbid(unsafe_code)]

mod common;

use std::{fs, thread};

use common::*;
use lite::{DataType, Device, Error, Layout, Network, Result, Tensor};

#[test]
fn a_network_runs_at_any_batch_size() -> Result<()> {
    let mut network = digits()?;
    assert_eq!(Vec::from_iter(network.input_names()), ["pixels"]);
    assert_eq!(Vec::from_iter(network.output_names()), ["digit", "probabilities"]);
    assert_eq!(network.device(), Device::Cpu);
    for count in [1, 5, 2] {
        feed_sevens(&mut network, count)?;
        network.run()?;
        assert_sevens(&network, count);
    }
    Ok(())
}

#[test]
fn a_model_brings_its_labels_and_prepares_pictures_itself() -> Result<()> {
    let mut network = Network::builder().build(model("tests/packs/version_3.lite"))?;
    assert_eq!(network.labels()?, ["cat", "Bär"]);
    assert!(network.preprocessing()?.unwrap().contains(r#""picture_input":"rgb""#));
    let pixels = Vec::from_iter((0..126_u8).map(|n| 2 * n));
    network.input("x")?.copy_from(&Tensor::from_slice(&[1, 6, 7, 3], &pixels)?)?;
    network.run()?;
    let scores = network.output("y")?.as_slice::<f32>()?.to_vec();
    assert!((scores[0] - 1.157).abs() < 0.02 && (scores[1] - 0.454).abs() < 0.02, "{scores:?}");
    assert_eq!((digits()?.labels()?, digits()?.preprocessing()?), (vec![], None));
    Ok(())
}

#[test]
fn an_onnx_file_has_wide_types_and_scalars() -> Result<()> {
    let mut network = Network::builder().build(model("tests/saved/onnx/scorer.onnx"))?;
    network.input("tokens")?.copy_from(&Tensor::from_slice(&[1, 2], &[(1_i64 << 53) + 1, 7])?)?;
    network.input("gain")?.copy_from(&Tensor::from_slice(&[1], &[3.0_f64])?)?;
    network.run()?;
    assert_eq!(network.output("sums")?.as_slice::<f64>()?, [100.0]);
    assert_eq!(network.output("next")?.as_slice::<i64>()?, [(1 << 53) + 2, 8]);
    assert_eq!(network.output("count")?.as_slice::<i64>()?, [2]);
    Ok(())
}

#[cfg(not(feature = "runtime"))]
#[test]
fn a_tuning_serves_its_own_model() -> Result<()> {
    let tuned =
        Network::builder().tuning(in_repository("tests/saved/resnet18_int8.v1.tuning.json"));
    tuned.build(in_repository("tests/cases/networks/resnet18_fmt2.mge"))?.run()?;
    let refusal = tuned.build(in_repository("models/digits.mge")).err().unwrap();
    assert!(refusal.to_string().contains("another model"));
    Ok(())
}

#[test]
fn an_input_and_an_output_may_share_a_name() -> Result<()> {
    let path = model("tests/cases/containers/output_is_input_v1.mge");
    let mut network = Network::builder().build(path)?;
    let shared = network.input_names().find(|&name| network.output_names().any(|n| n == name));
    let name = shared.unwrap().to_owned();
    network.input(&name)?.as_mut_slice::<f32>()?.fill(3.0);
    network.run()?;
    network.input(&name)?.fill_zero()?;
    assert_eq!(network.output(&name)?.as_slice::<f32>()?[0], 3.0);
    Ok(())
}

#[test]
fn the_builder_sets_layouts_and_threads() -> Result<()> {
    let layout = Layout::new(&[3, 1, 8, 8], DataType::F32)?;
    let builder = Network::builder().threads(2).input_layout("pixels", layout);
    let mut network = builder.build(digits_path())?;
    network.input("pixels")?.view_mut().copy_from(&sevens(3)?)?;
    network.run()?;
    assert_sevens(&network, 3);

    let mut network = builder.output_shape_only("digit").build(digits_path())?;
    feed_sevens(&mut network, 3)?;
    network.run()?;
    assert_eq!(network.output("digit")?.as_slice::<i32>()?, [0; 3]);
    Ok(())
}

#[cfg(feature = "runtime")]
#[test]
fn what_the_runtime_cannot_do_says_what_to_do() {
    let (new, path) = (Network::builder, digits_path());
    assert_failed(new().build(in_repository("models/digits.mge")), "lite-run compile");
    assert_failed(new().tuning("tuning.json").build(&path), "lite-run compile --tuning");
    assert_failed(new().profile("profile.json").build(&path), "lite-run profile");
    assert_failed(new().device(Device::Cuda(0)).build(&path), "embeds Python");
}

#[cfg(not(feature = "runtime"))]
#[test]
fn the_builder_has_passes_observed() -> Result<()> {
    let folder = scratch("observed");
    let [profile, text, binary] = ["profile.json", "io.txt", "io"].map(|name| folder.join(name));
    let builder = Network::builder().profile(&profile).dump_text(&text).dump_binary(&binary);
    let mut network = builder.build(digits_path())?;
    feed_sevens(&mut network, 1)?;
    network.run()?;
    assert_sevens(&network, 1);
    assert!(fs::read_to_string(profile).unwrap().contains("Conv"));
    assert!(fs::read_to_string(text).unwrap().contains("pixels"));
    assert!(fs::read_dir(binary).unwrap().count() > 2);
    Ok(())
}

#[test]
fn bad_settings_and_models_are_errors() -> Result<()> {
    let (new, path) = (Network::builder, digits_path());
    let bytes = Layout::new(&[1, 1, 8, 8], DataType::U8)?;
    assert_failed(new().build("no/such/model.mge"), "no/such/model.mge");
    assert_failed(new().build_from_memory(b"this is not a model"), "cannot load");
    assert!(matches!(new().build_from_memory(&[]), Err(Error::Failed(_))));
    assert_invalid(new().build("nul\0.mge"), "NUL");
    assert_invalid(new().input_on_device("nul\0").build(&path), "NUL");
    assert_invalid(new().threads(0).build(&path), "at least one thread");
    assert_invalid(new().input_layout("pixel", bytes).build(&path), "no input \"pixel\"");
    assert_invalid(new().input_layout("pixels", bytes).build(&path), "holds F32");
    assert_invalid(new().output_shape_only("digits").build(&path), "no output \"digits\"");
    assert_invalid(new().device(Device::Cuda(u32::MAX)).build(&path), "out of range");
    let missing = Device::Cuda(lite::gpu_count()? as u32);
    assert!(matches!(new().device(missing).build(&path), Err(Error::Failed(_))));
    assert_invalid(digits()?.input("digit"), "there are [\"pixels\"]");
    assert_invalid(digits()?.output("nul\0"), "no output");
    Ok(())
}

#[test]
fn a_failed_pass_leaves_no_outputs_and_the_network_usable() -> Result<()> {
    let mut network = digits()?;
    network.input("pixels")?.set_layout(Layout::new(&[1, 3, 8, 8], DataType::F32)?)?;
    let error = network.run().unwrap_err();
    assert!(matches!(error, Error::Failed(_)));
    assert_eq!(network.output("digit").unwrap_err(), error);
    feed_sevens(&mut network, 1)?;
    network.run()?;
    assert_sevens(&network, 1);
    Ok(())
}

#[test]
fn a_network_needs_nothing_that_it_was_built_from() -> Result<()> {
    let mut model = fs::read(digits_path()).unwrap();
    let mut source = Network::builder().build_from_memory(&model)?;
    model.fill(0xff);
    drop(model);
    let mut copy = Network::builder().build_sharing_weights(&source)?;
    feed_sevens(&mut source, 2)?;
    feed_sevens(&mut copy, 3)?;
    source.run()?;
    assert_sevens(&source, 2);
    drop(source);
    copy.run()?;
    assert_sevens(&copy, 3);
    Ok(())
}

#[test]
fn swapping_moves_memory_in_and_out_with_no_copy() -> Result<()> {
    let (mut network, mut image) = (digits()?, sevens(2)?);
    let address = image.as_ptr()?;
    network.input("pixels")?.swap(&mut image)?;
    assert_eq!(network.input("pixels")?.as_ptr()?, address);
    assert_eq!(image.as_slice::<f32>()?, [0.0; 64]);
    network.run()?;

    let mut taken = Tensor::from_slice(&[3], &[-1; 3])?;
    let (spare, written) = (taken.as_ptr()?, network.output("digit")?.as_ptr()?);
    network.swap_output("digit", &mut taken)?;
    assert_eq!(taken.as_ptr()?, written);
    assert_invalid(network.input("pixels")?.swap(&mut taken), "holds F32, not I32");

    network.input("pixels")?.fill_zero()?;
    network.run()?;
    assert_eq!(network.output("digit")?.as_ptr()?, spare);
    assert_ne!(network.output("digit")?.as_slice::<i32>()?, [7, 7]);
    drop(network);
    assert_eq!(taken.as_slice::<i32>()?, [7, 7]);
    Ok(())
}

#[test]
fn networks_run_on_many_threads() -> Result<()> {
    let source = digits()?;
    let work = |count| {
        let mut network = Network::builder().build_sharing_weights(&source)?;
        for _ in 0..50 {
            feed_sevens(&mut network, count)?;
            network.run()?;
            assert_sevens(&network, count);
        }
        Ok(())
    };
    thread::scope(|scope| {
        let threads = [1, 2, 3, 4].map(|count| scope.spawn(move || work(count)));
        threads.into_iter().try_for_each(|thread| thread.join().unwrap())
    })
}

#[test]
fn each_thread_reads_its_own_error() {
    thread::scope(|scope| {
        for number in 0..4 {
            scope.spawn(move || {
                let path = format!("missing_{number}.mge");
                (0..300).for_each(|_| assert_failed(Network::builder().build(&path), &path));
            });
        }
    });
}

#[test]
fn a_gpu_network_keeps_the_named_tensors_on_the_gpu() -> Result<()> {
    assert!(lite::cpu_count()? >= 1);
    let builder = Network::builder().input_on_device("pixels").output_on_device("digit");
    let gpus = (0..lite::gpu_count()? as u32).map(Device::Cuda);
    for device in gpus.chain([Device::Cpu]) {
        let mut network = builder.clone().device(device).build(digits_path())?;
        feed_sevens(&mut network, 2)?;
        network.run()?;
        assert_eq!(network.device(), device);
        assert_eq!(network.input("pixels")?.is_host()?, device == Device::Cpu);
        assert!(network.output("probabilities")?.is_host()?);
        assert_eq!(network.output("digit")?.to_vec::<i32>()?, [7, 7]);
    }
    Ok(())
}
