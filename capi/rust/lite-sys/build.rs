//! With the feature `runtime`, this builds the C runtime, as capi/runtime/CMakeLists.txt does.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    #[cfg(feature = "runtime")]
    runtime::build();
}

#[cfg(feature = "runtime")]
mod runtime {
    use std::path::{Path, PathBuf};
    use std::{env, fs};

    // These are the flags of lite/kernels/builds.py.
    const FLAGS: &str = "-std=gnu11 -ffp-contract=off -fno-math-errno -fvisibility=hidden";
    const AVX512: (&str, &str) = ("avx512", "-mavx512f -mavx512bw -mavx512dq -mfma -DLANES=16");
    const AVX2: (&str, &str) = ("avx2", "-mavx2 -mfma -DLANES=8");
    const NEON: (&str, &str) = ("neon", "-DLANES=4");
    const PORTABLE: (&str, &str) = ("portable4", "-DLANES=4");

    const HEADERS: &str = "capi/runtime/core capi/runtime/operators capi/include capi/src \
        lite/kernels/src lite/execution/ort lite/frontends/megengine/dump";

    fn in_source(path: &str) -> PathBuf {
        Path::new("../../..").join(path)
    }

    /// Lists the files of some folders that have this extension, and has Cargo watch them.
    fn files(folders: &str, extension: &str) -> Vec<PathBuf> {
        let entries = folders.split(' ').flat_map(|folder| {
            fs::read_dir(in_source(folder)).expect("the runtime needs all of lite's source")
        });
        let mut paths = Vec::from_iter(entries.map(|entry| entry.unwrap().path()));
        paths.retain(|path| path.extension().is_some_and(|own| own == extension));
        paths.sort();
        paths.iter().for_each(|path| println!("cargo::rerun-if-changed={}", path.display()));
        paths
    }

    /// The kernels are optimised in every profile, or they would be useless.
    fn compiler((name, flags): (&str, &str)) -> cc::Build {
        let mut build = cc::Build::new();
        build.opt_level(3).debug(false).warnings(false).includes(HEADERS.split(' ').map(in_source));
        build.define("_GNU_SOURCE", None).define("INSTRUCTION_SET", name);
        build.out_dir(Path::new(&env::var_os("OUT_DIR").unwrap()).join(name));
        build.flags(FLAGS.split(' ')).flags(flags.split(' '));
        build
    }

    pub fn build() {
        let builds: &[_] = match env::var("CARGO_CFG_TARGET_ARCH").unwrap().as_str() {
            "x86_64" => &[AVX512, AVX2, PORTABLE],
            "aarch64" => &[NEON],
            _ => &[PORTABLE],
        };
        files(&format!("{HEADERS} capi/runtime/api capi/runtime/vector capi/include/lite-c"), "h");
        let mut kernels = files("lite/kernels/src capi/runtime/vector", "c");
        kernels.retain(|path| !path.ends_with("ort.c"));
        let mut shared = files("capi/src", "c");
        shared.retain(|path| path.ends_with("config.c") || path.ends_with("errors.c"));

        let mut common = compiler(("common", "-DLANES=4"));
        common.files(files("capi/runtime/api capi/runtime/core capi/runtime/operators", "c"));
        for &build in builds {
            common.define(&format!("WITH_{}", build.0), None);
            common.objects(compiler(build).files(&kernels).compile_intermediates());
        }
        common.files(shared).compile("lite_runtime");
    }
}
