//! The syntax of a path on the hub: `hf://[datasets/|spaces/]owner/name[@revision]/file`.

use tl_runtime::value::HostError;

use super::SCHEME;

const DEFAULT_BRANCH: &str = "main";
const MODELS: &str = "models";
const KINDS: [&str; 3] = [MODELS, "datasets", "spaces"];

/// A parsed path. None of its parts can lead out of a folder that it is joined to.
pub(super) struct Address<'a> {
    /// The type of the repository, one of [`KINDS`].
    kind: &'a str,
    owner: &'a str,
    name: &'a str,
    /// A branch, tag or commit. It may contain `/`.
    pub(super) revision: String,
    /// It may contain `/`.
    pub(super) file: &'a str,
}

impl<'a> Address<'a> {
    pub(super) fn parse(path: &'a str) -> Result<Self, HostError> {
        path.strip_prefix(SCHEME).and_then(Self::split).filter(Self::is_valid).ok_or_else(|| {
            HostError::new(format!("`{path}` does not name a file on the Hugging Face Hub")).with_help(
                "write hf://owner/model/file, hf://owner/model@revision/file or hf://datasets/owner/name/file",
            )
        })
    }

    fn split(path: &'a str) -> Option<Self> {
        let (kind, path) = path.split_once('/').filter(|(kind, _)| KINDS.contains(kind)).unwrap_or((MODELS, path));
        let (owner, path) = path.split_once('/')?;
        let (name, rest) = path.split_at(path.find(['@', '/'])?);
        let (revision, file) = match rest.strip_prefix('@') {
            // A full ref, such as `refs/pr/3`, has three components. Any other revision writes its slashes as `%2F`.
            Some(rest) => {
                let (end, _) = rest.match_indices('/').nth(if rest.starts_with("refs/") { 2 } else { 0 })?;
                rest.split_at(end)
            }
            None => (DEFAULT_BRANCH, rest),
        };
        Some(Self { kind, owner, name, revision: revision.replace("%2F", "/").replace("%2f", "/"), file: &file[1..] })
    }

    fn is_valid(&self) -> bool {
        let is_component = |text: &str| !matches!(text, "" | "." | "..") && !text.contains(['\\', ':', '\0']);
        // The cache joins names with `--`, so a name that contained it could collide with another.
        let is_name = |name: &str| {
            is_component(name)
                && !name.contains("--")
                && name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
        };
        is_name(self.owner)
            && is_name(self.name)
            && self.revision.split('/').chain(self.file.split('/')).all(is_component)
    }

    /// Whether the revision is a full commit hash, which unlike a branch or tag cannot move.
    pub(super) fn names_commit(&self) -> bool {
        self.revision.len() == 40 && self.revision.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
    }

    /// The name of the repository's folder in the cache.
    pub(super) fn folder_name(&self) -> String {
        format!("{}--{}--{}", self.kind, self.owner, self.name)
    }

    /// The URL of the file as it is at `revision`.
    pub(super) fn url(&self, endpoint: &str, revision: &str) -> String {
        let Self { kind, owner, name, file, .. } = *self;
        let prefix = if kind == MODELS { String::new() } else { format!("{kind}/") };
        let file = file.split('/').map(percent_encoded).collect::<Vec<_>>().join("/");
        format!("{endpoint}/{prefix}{owner}/{name}/resolve/{}/{file}", percent_encoded(revision))
    }
}

fn percent_encoded(text: &str) -> String {
    let encode = |byte: u8| match byte.is_ascii_alphanumeric() || b"._-~".contains(&byte) {
        true => char::from(byte).to_string(),
        false => format!("%{byte:02X}"),
    };
    text.bytes().map(encode).collect()
}
