//! Programs that must not compile. Each file in `misuse/` marks its errors with `//~ CODE`, and
//! must have exactly those, so a slip elsewhere in it cannot pass for one.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::process::Command;

const CRATE: &str = env!("CARGO_MANIFEST_DIR");

/// The line and code of each error, and all that the compiler said.
fn errors(source: &str) -> (BTreeSet<(usize, String)>, String) {
    let package = Path::new(env!("CARGO_TARGET_TMPDIR")).join("misuse");
    let manifest = format!(
        "[package]\nname = 'misuse'\nedition = '2024'\n[workspace]\n\
         [dependencies]\nlite = {{ path = {CRATE:?} }}\n"
    );
    fs::create_dir_all(package.join("src")).unwrap();
    fs::write(package.join("Cargo.toml"), manifest).unwrap();
    fs::write(package.join("src/lib.rs"), source).unwrap();
    fs::copy(Path::new(CRATE).join("../Cargo.lock"), package.join("Cargo.lock")).unwrap();
    let output = Command::new(env!("CARGO"))
        .args(["check", "--offline", "--color=never", "--message-format=short"])
        .args(["--target-dir", "target"])
        .current_dir(package)
        .output()
        .unwrap();
    let report = String::from_utf8(output.stderr).unwrap();
    let found = report.lines().filter_map(|line| {
        let (place, rest) = line.strip_prefix("src/lib.rs:")?.split_once(": error")?;
        let code = rest.split(':').next()?.trim_matches(['[', ']']);
        Some((place.split(':').next()?.parse().ok()?, code.to_owned()))
    });
    (found.collect(), report)
}

#[test]
fn misuse_does_not_compile() {
    for file in ["borrows.rs", "types.rs"] {
        let source = fs::read_to_string(Path::new(CRATE).join("tests/misuse").join(file)).unwrap();
        let marked: BTreeSet<_> = (1..)
            .zip(source.lines())
            .filter_map(|(number, line)| Some((number, line.split_once("//~ ")?.1.to_owned())))
            .collect();
        let (found, report) = errors(&source);
        assert!(!marked.is_empty());
        assert_eq!(found, marked, "{file}:\n{report}");
    }
}
