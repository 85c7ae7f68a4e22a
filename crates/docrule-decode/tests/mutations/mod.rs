//! Systematic mutations of a JSON file, for testing that its reader validates it.

use serde_json::{Value, json};

/// Returns copies of the JSON in `text`, in each of which one value is replaced with one of a few
/// edge-case values. Only the first three items of an array are mutated.
pub fn mutate_json(text: &str) -> impl Iterator<Item = String> {
    let original: Value = text.parse().unwrap();
    let mut pointers = Vec::new();
    collect_pointers(&original, String::new(), &mut pointers);
    let replacements = json!([0, 2, u32::MAX, -1e39, "", [], null]);
    pointers.into_iter().flat_map(move |pointer| {
        let apply_replacement = |replacement: &Value| {
            let mut mutated = original.clone();
            *mutated.pointer_mut(&pointer).unwrap() = replacement.clone();
            mutated.to_string()
        };
        Vec::from_iter(
            replacements
                .as_array()
                .unwrap()
                .iter()
                .map(apply_replacement),
        )
    })
}

/// Appends to `pointers` the JSON pointers of the descendants of `value`, and then its own
/// `pointer`.
fn collect_pointers(value: &Value, pointer: String, pointers: &mut Vec<String>) {
    for (key, field) in value.as_object().into_iter().flatten() {
        collect_pointers(field, format!("{pointer}/{key}"), pointers);
    }
    for (index, item) in value.as_array().into_iter().flatten().take(3).enumerate() {
        collect_pointers(item, format!("{pointer}/{index}"), pointers);
    }
    pointers.push(pointer);
}
