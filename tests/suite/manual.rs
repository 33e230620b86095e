//! The manual leads where it says: its links and the paths that it names exist, and the README lists every page.

use std::fs;
use std::path::{Path, PathBuf};

use libtest_mimic::Trial;

use crate::docs::pages;
use crate::support::{named_trials, root};

pub fn trials() -> Vec<Trial> {
    named_trials![every_link_has_a_target, every_path_exists, the_readme_lists_every_page]
}

/// A page without its blocks of code.
fn prose(page: &Path) -> String {
    fs::read_to_string(page).unwrap().split("```").step_by(2).collect()
}

/// What `find` gives for the pages, each item with its page's name.
#[track_caller]
fn assert_none(find: impl Fn(&PathBuf) -> Vec<String>) {
    let on = |page: &PathBuf| find(page).iter().map(|item| format!("{}: {item}", page.display())).collect::<Vec<_>>();
    assert_eq!(pages().iter().flat_map(on).collect::<Vec<_>>(), [""; 0]);
}

fn anchors(page: &Path) -> Vec<String> {
    let is_kept = |character: &char| character.is_alphanumeric() || " -_".contains(*character);
    let anchor = |heading: &str| heading.chars().filter(is_kept).collect::<String>().trim().replace(' ', "-");
    prose(page).to_lowercase().lines().filter(|line| line.starts_with('#')).map(anchor).collect()
}

fn every_link_has_a_target() {
    assert_none(|page| {
        let is_broken = |link: &&str| {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            !target.exists() || !anchor.is_empty() && !anchors(&target).iter().any(|found| found == anchor)
        };
        let text: String = prose(page).split('`').step_by(2).collect();
        let links = text.split("](").skip(1).map(|rest| rest.split(')').next().unwrap());
        links.filter(|link| !link.starts_with("https://")).filter(is_broken).map(str::to_owned).collect()
    });
}

/// A word in capitals stands for any name, as in `tests/golden/PASS/`.
fn every_path_exists() {
    let folders = [
        "src/",
        "runtime/",
        "kernels/src/",
        "kernels/tests/",
        "tests/",
        "grammar/",
        "benches/",
        "python/",
        "editors/",
        ".ci/",
    ];
    let is_path = |text: &&str| {
        folders.iter().any(|folder| text.starts_with(folder))
            && text.chars().all(|character| character.is_ascii_lowercase() || "0123456789/._-".contains(character))
    };
    assert_none(|page| {
        let text = prose(page);
        let paths = text.split('`').skip(1).step_by(2).filter(is_path);
        paths.filter(|path| !root().join(path).exists()).map(str::to_owned).collect()
    });
}

fn the_readme_lists_every_page() {
    let readme = fs::read_to_string(root().join("README.md")).unwrap();
    assert_none(|page| {
        let link = format!("]({}) |", page.strip_prefix(root()).unwrap().display());
        (!page.ends_with("README.md") && !readme.contains(&link))
            .then(|| "not in the table".into())
            .into_iter()
            .collect()
    });
}
