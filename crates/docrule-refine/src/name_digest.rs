//! The hash under which the knowledge base stores an entity name.

use serde::{Deserialize, Serialize};
use sha1::{Digest, Sha1};

/// The first 8 bytes of the SHA-1 of a normalized name, serialized as 16 hexadecimal digits. It is
/// unsalted, so anyone who guesses the name can look it up.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub(crate) struct NameDigest(u64);

impl NameDigest {
    pub fn from_name(normalized_name: &str) -> Self {
        let hash = Sha1::digest(normalized_name);
        let prefix = hash.first_chunk().expect("a SHA-1 hash has 20 bytes");
        Self(u64::from_be_bytes(*prefix))
    }
}

impl From<NameDigest> for String {
    fn from(digest: NameDigest) -> Self {
        format!("{:016x}", digest.0)
    }
}

impl TryFrom<String> for NameDigest {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        u64::from_str_radix(&text, 16)
            .map(Self)
            .map_err(|_| format!("{text:?} is not a digest"))
    }
}
