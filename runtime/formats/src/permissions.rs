//! Gives a new file the owner, group and permissions of the one that it replaces, and never wider access.

#[cfg(not(unix))]
pub(super) use self::portable::{check_writable, copy};
#[cfg(unix)]
pub(super) use self::unix::{check_writable, copy};

#[cfg(unix)]
mod unix {
    use std::ffi::{CStr, CString};
    use std::fs::{File, Metadata, Permissions};
    use std::io;
    use std::os::unix::ffi::OsStrExt;
    use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
    use std::path::Path;

    const SETUID_AND_SETGID: u32 = 0o6000;
    const GROUP_AND_OTHERS: u32 = 0o077;

    /// Asks without opening the file, which programs that watch it would take for a write.
    pub fn check_writable(path: &Path) -> io::Result<()> {
        let path = CString::new(path.as_os_str().as_bytes())?;
        // SAFETY: the path is a C string that outlives the call.
        match unsafe { libc::faccessat(libc::AT_FDCWD, path.as_ptr(), libc::W_OK, libc::AT_EACCESS) } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    }

    /// `new` must be private to its owner. Whatever cannot be copied leaves it closer to that.
    pub fn copy(old_path: &Path, old: &Metadata, new: &File) -> io::Result<()> {
        // Only root may give a file away, but its owner may choose any group of their own.
        let _ = fchown(new, Some(old.uid()), Some(old.gid())).or_else(|_| fchown(new, None, Some(old.gid())));
        let now = new.metadata()?;
        let (has_owner, has_group) = (now.uid() == old.uid(), now.gid() == old.gid());
        let mut mode = old.mode() & 0o7777;
        if !(has_owner && has_group) {
            mode &= !SETUID_AND_SETGID;
        }
        if !has_group {
            // People move between the group and the others, so each class gets only what both had.
            let shared = mode & (mode >> 3) & 0o7;
            mode = mode & !GROUP_AND_OTHERS | shared << 3 | shared;
        }
        if !copy_acl(&CString::new(old_path.as_os_str().as_bytes())?, new, has_group) {
            mode &= !GROUP_AND_OTHERS;
        }
        // Some file systems have no permissions to set.
        let _ = new.set_permissions(Permissions::from_mode(mode));
        Ok(())
    }

    /// Returns false if the old file has an access control list that the new one did not get. The mode's group bits
    /// are then the list's mask, and would grant the group too much.
    #[cfg(target_os = "linux")]
    fn copy_acl(old: &CStr, new: &File, has_group: bool) -> bool {
        use std::os::fd::AsRawFd;
        const ACL: &CStr = c"system.posix_acl_access";
        const MAX_ATTRIBUTE_BYTES: usize = 64 << 10;

        // The new file may have inherited a list from its folder.
        // SAFETY: the file is open, and the name is a C string.
        unsafe { libc::fremovexattr(new.as_raw_fd(), ACL.as_ptr()) };
        let mut acl = vec![0u8; MAX_ATTRIBUTE_BYTES];
        // SAFETY: the path and the name are C strings, and the buffer has the given length.
        let length = unsafe { libc::getxattr(old.as_ptr(), ACL.as_ptr(), acl.as_mut_ptr().cast(), acl.len()) };
        let Ok(length) = usize::try_from(length) else { return true };
        // SAFETY: the file is open, the name is a C string, and `length` bytes of the buffer were just filled.
        has_group && unsafe { libc::fsetxattr(new.as_raw_fd(), ACL.as_ptr(), acl.as_ptr().cast(), length, 0) } == 0
    }

    /// Elsewhere, access control lists do not change what the mode means.
    #[cfg(not(target_os = "linux"))]
    fn copy_acl(_: &CStr, _: &File, _: bool) -> bool {
        true
    }
}

#[cfg(not(unix))]
mod portable {
    use std::fs::{File, Metadata};
    use std::io;
    use std::path::Path;

    pub fn check_writable(path: &Path) -> io::Result<()> {
        File::options().write(true).open(path).map(drop)
    }

    pub fn copy(_: &Path, old: &Metadata, new: &File) -> io::Result<()> {
        // Some file systems have no permissions to set.
        let _ = new.set_permissions(old.permissions());
        Ok(())
    }
}
