//! The keys of encrypted models.

use crate::error::{Result, invalid};
use crate::library::{api, c_string, call};

/// Replaces the key of a cipher, such as `AES_default`, for the models that are loaded from now on.
pub fn set_decryption_key(cipher: &str, key: &[u8]) -> Result<()> {
    if key.is_empty() {
        return Err(invalid!("the key for {cipher:?} is empty"));
    }
    let (api, cipher) = (api()?, c_string(cipher)?);
    // SAFETY: the name and the key outlive the call, which copies them.
    unsafe {
        call!(api, LITE_update_decryption_or_key(cipher.as_ptr(), None, key.as_ptr(), key.len()))
    }
}
