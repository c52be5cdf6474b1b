//! What belongs to the whole process. One test, since the order matters.

mod common;

use common::*;
use lite::{Error, Network, Result};

#[test]
fn the_library_is_loaded_once_and_keeps_its_keys() -> Result<()> {
    // SAFETY: there is no such file, so no code runs.
    let missing = unsafe { lite::load("no/such/liblite.so") };
    assert!(matches!(missing, Err(Error::Load(text)) if text.contains("no/such/liblite.so")));

    let path = lite_sys::locate().unwrap();
    if cfg!(feature = "runtime") {
        lite::cpu_count()?;
    } else {
        // SAFETY: this is lite's library.
        unsafe { lite::load(&path) }?;
    }
    // SAFETY: the same.
    let again = unsafe { lite::load(&path) };
    assert!(matches!(again, Err(Error::Load(text)) if text.contains("loaded already")));

    let model = model("tests/cases/containers/encrypted_aes_v1.mge");
    let builder = Network::builder().decryption("AES_default");
    lite::set_decryption_key("AES_default", &[9; 32])?;
    assert_failed(builder.build(&model), "cannot load");
    lite::set_decryption_key("AES_default", &Vec::from_iter(0..32))?;
    assert_eq!(Vec::from_iter(builder.build(&model)?.output_names()), ["logits"]);
    assert_failed(lite::set_decryption_key("no_such_cipher", &[1]), "no_such_cipher");
    Ok(())
}
