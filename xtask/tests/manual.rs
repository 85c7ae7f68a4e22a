//! The links of the README and the manual lead to existing files and headings.

use std::{
    fs,
    path::{Path, PathBuf},
};

/// Lists the README, the changelog, the manual's pages and the datasets' cards.
fn list_pages() -> Vec<PathBuf> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    let list_directory = |name: &str| {
        fs::read_dir(root.join(name))
            .unwrap()
            .map(|entry| entry.unwrap().path())
    };
    let mut pages = vec![root.join("README.md"), root.join("CHANGELOG.md")];
    pages.extend(list_directory("docs"));
    pages.extend(list_directory("datasets").map(|directory| directory.join("README.md")));
    // A downloaded dataset may have a directory without a card.
    pages.retain(|page| page.exists());
    pages
}

/// Converts a heading to its anchor, as GitHub does.
fn build_anchor(heading: &str) -> String {
    let words = heading.trim_start_matches('#').trim().to_lowercase();
    words
        .replace(' ', "-")
        .chars()
        .filter(|&character| character.is_alphanumeric() || character == '-')
        .collect()
}

/// Returns whether `link`, as it is written in `page`, names an existing file and one of its headings.
fn is_valid_link(page: &Path, link: &str) -> bool {
    let (file_name, anchor) = link.split_once('#').unwrap_or((link, ""));
    let target = match file_name {
        "" => page.to_owned(),
        _ => page.with_file_name(file_name),
    };
    if anchor.is_empty() || !target.exists() {
        return target.exists();
    }
    let text = fs::read_to_string(target).unwrap();
    text.lines()
        .any(|line| line.starts_with('#') && build_anchor(line) == anchor)
}

#[test]
fn relative_links_resolve() {
    let mut link_count = 0;
    let mut broken_links = Vec::new();
    for page in list_pages() {
        let text = fs::read_to_string(&page).unwrap();
        let links = text
            .split("](")
            .skip(1)
            .filter_map(|rest| rest.split(')').next());
        for link in links.filter(|link| !link.contains("://")) {
            link_count += 1;
            if !is_valid_link(&page, link) {
                broken_links.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert!(link_count > 100, "only {link_count} links were found");
    assert!(broken_links.is_empty(), "{broken_links:#?}");
}
