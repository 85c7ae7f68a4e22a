//! The environment variables that configure the hub client.

use std::env;

/// Reads `HF_HUB_OFFLINE`, or else `TRANSFORMERS_OFFLINE`, as the hub's Python client does.
pub(super) fn is_offline() -> bool {
    let value = get_variable("HF_HUB_OFFLINE").or_else(|| get_variable("TRANSFORMERS_OFFLINE"));
    value.is_some_and(|value| ["1", "on", "yes", "true"].contains(&value.to_lowercase().as_str()))
}

/// Returns an environment variable, unless it is unset or empty.
pub(super) fn get_variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}
