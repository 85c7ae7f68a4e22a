//! Parses the identifiers in one field of a PubTator row.

use std::borrow::Cow;

/// The values that corpora write for a mention that is not linked to an entity.
const UNLINKED_IDENTIFIERS: [&str; 4] = ["", "-", "-1", "None"];
/// The mutation types in tmVar's names for sequence variants, such as `p|SUB|V|600|E`.
const MUTATION_TYPES: [&str; 8] = [
    "SUB", "DEL", "INS", "INDEL", "DELINS", "DUP", "FS", "Allele",
];
/// The prefixes of those names, which give the kind of reference sequence.
const SEQUENCE_PREFIXES: [&str; 6] = ["c|", "g|", "m|", "n|", "p|", "r|"];
/// The entity types whose identifiers are NCBI taxonomy numbers, which overlap gene numbers.
const TAXON_TYPES: [&str; 4] = ["Species", "OrganismTaxon", "Genus", "Strain"];

/// Returns the identifiers in `field`.
///
/// A composite mention has several: CDR separates them with `|`, BioRED with `,` and PubTator's
/// taggers with `;`. The name of a sequence variant contains those characters too, and is not split.
pub(super) fn split_identifiers(field: &str) -> Vec<Cow<'_, str>> {
    if field.contains(':')
        && let Some(variant) = parse_variant_attributes(field)
    {
        return vec![variant.into()];
    }
    let is_complete_identifier = |part: &str| is_variant(part) || !part.contains('|');
    let separators: &[char] = if !is_variant(field) {
        &['|', ',', ';']
    } else if field.split(',').all(is_complete_identifier) {
        &[',']
    } else {
        &[]
    };
    field
        .split(separators)
        .map(str::trim)
        .filter(|identifier| !UNLINKED_IDENTIFIERS.contains(identifier))
        .map(Cow::from)
        .collect()
}

/// Returns the key that all mentions of one entity share. The suffix of a taxon cannot collide with
/// another key, because no identifier contains a tab.
pub(super) fn build_entity_key<'a>(identifier: &'a str, entity_type: &str) -> Cow<'a, str> {
    if TAXON_TYPES.contains(&entity_type) {
        format!("{identifier}\ttaxon").into()
    } else {
        identifier.into()
    }
}

/// Returns whether `text` is a tmVar name. Corpora omit some prefixes and misspell some mutation
/// types, so either suffices.
fn is_variant(text: &str) -> bool {
    let is_mutation_type = |part: &str| {
        MUTATION_TYPES
            .iter()
            .any(|name| name.eq_ignore_ascii_case(part))
    };
    let has_sequence_prefix = SEQUENCE_PREFIXES
        .iter()
        .any(|prefix| text.starts_with(prefix));
    let is_long_enough = text.split('|').count() > 2;
    has_sequence_prefix && is_long_enough || text.split('|').skip(1).any(is_mutation_type)
}

/// Returns one identifier for a variant that PubTator Central describes by several attributes, as
/// in `tmVar:rs12;VariantGroup:0;RS#:12`. A relation gives only some of the attributes.
fn parse_variant_attributes(field: &str) -> Option<String> {
    let find_attribute = |prefix| {
        let mut attributes = field.split(';').map(str::trim);
        attributes.find(|attribute| attribute.starts_with(prefix))
    };
    let gene = find_attribute("CorrespondingGene:");
    if let Some(mutation) = find_attribute("HGVS:") {
        return Some(format!("{mutation};{}", gene.unwrap_or_default()));
    }
    if let Some(snp_id) = find_attribute("RS#:") {
        return Some(snp_id.to_owned());
    }
    let other_attribute = find_attribute("tmVar:")
        .or(find_attribute("VariantGroup:"))
        .or(gene);
    other_attribute.map(|_| field.trim().to_owned())
}

#[cfg(test)]
mod tests {
    use super::split_identifiers;

    #[test]
    fn a_variant_with_a_misspelled_type_or_no_prefix_is_one_identifier() {
        for field in ["c|Aelle|C|262", "c|SYB|G|12|A", "c|DEL12|3", "|INS|5|T"] {
            assert_eq!(split_identifiers(field), [field]);
        }
        assert_eq!(split_identifiers("D1|D2|D3"), ["D1", "D2", "D3"]);
    }
}
