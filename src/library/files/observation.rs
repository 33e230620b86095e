//! What the compiler has seen of files. A compiled function is out of date once any of that has changed.

use tl_runtime::files::{Contents, Files, TableOptions};

pub enum Observation {
    Exists { path: String, exists: bool },
    Contents { path: String, options: TableOptions, contents: Contents },
}

impl Observation {
    /// Looks at the file again.
    pub fn still_holds(&self, files: &dyn Files) -> bool {
        match self {
            Self::Exists { path, exists } => files.exists(path) == Ok(*exists),
            Self::Contents { path, options, contents } => files.inspect(path, options).as_ref() == Ok(contents),
        }
    }
}
