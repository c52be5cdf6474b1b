//! Where the library is installed.

use std::ffi::OsString;
use std::io::{Error, ErrorKind, Result};
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::process::Command;

/// Imports no package, and leaves out the working folder, which `-c` puts on the search path.
const PRINT_PACKAGE: &str = "\
import sys
sys.path[:] = filter(None, sys.path)
import importlib.util, os
spec = importlib.util.find_spec('megenginelite')
if not (spec and spec.origin):
    sys.exit(f'lite is not installed for {sys.executable}')
sys.stdout.buffer.write(os.fsencode(os.path.dirname(spec.origin)))
";

/// The path in `LITE_LIB_PATH`; or the library of the bundle whose `bin` holds this program; or else
/// that of the lite that `python3` has installed.
pub fn locate() -> Result<PathBuf> {
    if let Some(path) = std::env::var_os("LITE_LIB_PATH").filter(|path| !path.is_empty()) {
        return Ok(path.into());
    }
    if let Some(bundle) = own_bundle() {
        return Ok(bundle.join("lib/liblite.so"));
    }
    let python = Command::new("python3")
        .args(["-c", PRINT_PACKAGE])
        .output()
        .map_err(|error| not_found(&format!("python3 does not start: {error}")))?;
    if !python.status.success() {
        return Err(not_found(String::from_utf8_lossy(&python.stderr).trim()));
    }
    let path = PathBuf::from(OsString::from_vec(python.stdout)).join("libs/liblite.so");
    if !path.is_file() {
        return Err(not_found(&format!("there is no {}", path.display())));
    }
    Ok(path)
}

fn own_bundle() -> Option<PathBuf> {
    let folder = std::env::current_exe().ok()?.parent()?.parent()?.to_path_buf();
    folder.join("lite-bundle.json").is_file().then_some(folder)
}

fn not_found(reason: &str) -> Error {
    let advice = "Put a python3 that has lite on PATH, or set LITE_LIB_PATH";
    Error::new(ErrorKind::NotFound, format!("cannot find liblite.so: {reason}. {advice}"))
}
