//! What `save` keeps of the file that it replaces: links, owner, group and permissions.

use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink};
use std::path::Path;

use super::*;

const SAVED: &str = "1.0\n2.0\n";

fn save_to(path: impl AsRef<Path>) -> Result<(), HostError> {
    save(&mut host(), path.as_ref().to_str().unwrap(), &tensor(DType::F32, &[2], [1, 2]))
}

fn set_mode(path: impl AsRef<Path>, mode: u32) {
    fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
}

fn owner_group_and_mode(path: &str) -> (u32, u32, u32) {
    let metadata = fs::metadata(path).unwrap();
    (metadata.uid(), metadata.gid(), metadata.mode() & 0o7777)
}

#[test]
fn links_are_followed_whether_or_not_their_file_exists() {
    let folder = TempDir::new().unwrap();
    let at = |name: &str| folder.path().join(name);
    fs::create_dir_all(at("runs/7")).unwrap();
    // `..` is taken from where the second link really is, and not from the path that led to it.
    for (link, target) in [("current", "runs/7"), ("a.csv", "current/b.csv"), ("runs/7/b.csv", "../c.csv")] {
        symlink(target, at(link)).unwrap();
    }
    for _ in ["dangling", "existing"] {
        save_to(at("a.csv")).unwrap();
        assert!(at("a.csv").is_symlink() && at("runs/7/b.csv").is_symlink());
        assert_eq!(fs::read_to_string(at("runs/c.csv")).unwrap(), SAVED);
        fs::write(at("runs/c.csv"), "old").unwrap();
    }
    for (link, target, expected) in [("loop.csv", "loop.csv", "symbolic links"), ("lost.csv", "no/a.csv", "its folder")]
    {
        symlink(target, at(link)).unwrap();
        let message = save_to(at(link)).unwrap_err().message;
        assert!(message.contains(expected) && at(link).is_symlink(), "{message}");
    }
}

#[test]
fn owner_group_and_mode_are_kept() {
    let folder = TempDir::new().unwrap();
    for mode in [0o600, 0o640, 0o666, 0o4750] {
        let path = write(&folder, "a.csv", "old");
        // Only root can give the file away. Anyone else tests with their own.
        let _ = chown(&path, Some(1234), Some(5678));
        set_mode(&path, mode);
        let before = owner_group_and_mode(&path);
        save_to(&path).unwrap();
        assert_eq!((owner_group_and_mode(&path), fs::read_to_string(&path).unwrap()), (before, SAVED.into()));
    }
}

#[cfg(target_os = "linux")]
mod linux {
    use std::ffi::{CStr, CString};

    use super::*;

    const USER: u32 = 1234;
    const OTHER_USER: u32 = 4321;
    /// [`USER`] is in this group, besides the one with its own number.
    const TEAM: u32 = 5678;

    fn is_root() -> bool {
        // SAFETY: the call has no arguments and cannot fail.
        unsafe { libc::geteuid() == 0 }
    }

    /// Root saves as [`USER`], on a thread of its own. Anyone else saves as themselves.
    fn save_as_user(folder: &TempDir, path: &str) -> Result<(), HostError> {
        set_mode(folder, 0o777);
        let save = || {
            if is_root() {
                // SAFETY: the list holds one group. Unlike their wrappers, the raw calls change only this thread.
                let statuses = unsafe {
                    [
                        libc::syscall(libc::SYS_setgroups, 1, [TEAM].as_ptr()),
                        libc::syscall(libc::SYS_setresgid, USER, USER, USER),
                        libc::syscall(libc::SYS_setresuid, USER, USER, USER),
                    ]
                };
                assert_eq!(statuses, [0; 3]);
            }
            save_to(path)
        };
        std::thread::scope(|scope| scope.spawn(save).join().unwrap())
    }

    #[test]
    fn a_file_that_only_others_may_write_is_refused() {
        let folder = TempDir::new().unwrap();
        let path = write(&folder, "a.csv", "old");
        set_mode(&path, if is_root() { 0o644 } else { 0o464 });
        assert!(save_as_user(&folder, &path).unwrap_err().message.ends_with("permission denied"));
        assert_eq!((fs::read_to_string(&path).unwrap(), folder.path().read_dir().unwrap().count()), ("old".into(), 1));
    }

    #[test]
    fn setuid_stays_only_with_its_owner_and_a_new_group_gains_nothing() {
        let folder = TempDir::new().unwrap();
        let (user, group, _) = owner_group_and_mode(&write(&folder, "a.csv", ""));
        let cases = match is_root() {
            false => vec![((user, group, 0o6770), (user, group, 0o6770))],
            true => vec![
                ((USER, TEAM, 0o6770), (USER, TEAM, 0o6770)),
                ((OTHER_USER, TEAM, 0o6770), (USER, TEAM, 0o770)),
                ((USER, OTHER_USER, 0o2664), (USER, USER, 0o644)),
                ((USER, OTHER_USER, 0o604), (USER, USER, 0o600)),
            ],
        };
        for ((owner, group, mode), expected) in cases {
            let path = write(&folder, "a.csv", "old");
            chown(&path, Some(owner), Some(group)).unwrap();
            set_mode(&path, mode);
            save_as_user(&folder, &path).unwrap();
            assert_eq!(owner_group_and_mode(&path), expected);
        }
    }

    const ACCESS_ACL: &CStr = c"system.posix_acl_access";

    /// Lets the owner read and write, and only `reader` read. Returns false if the file system has no such lists.
    fn set_acl(path: &str, name: &CStr, reader: u32) -> bool {
        // After the version, each entry has a tag and permissions, and then an id: owner, user, group, mask, others.
        let words = [2, 0x6_0001, !0, 0x4_0002, reader, 0x0_0004, !0, 0x4_0010, !0, 0x0_0020, !0];
        let (path, acl) = (CString::new(path).unwrap(), words.map(u32::to_le_bytes).concat());
        // SAFETY: the path and the name are C strings, and the value has the given length.
        unsafe { libc::setxattr(path.as_ptr(), name.as_ptr(), acl.as_ptr().cast(), acl.len(), 0) == 0 }
    }

    fn acl(path: &str) -> Option<Vec<u8>> {
        let (path, mut acl) = (CString::new(path).unwrap(), [0u8; 256]);
        // SAFETY: the path and the name are C strings, and the buffer has the given length.
        let length = unsafe { libc::getxattr(path.as_ptr(), ACCESS_ACL.as_ptr(), acl.as_mut_ptr().cast(), acl.len()) };
        Some(acl[..usize::try_from(length).ok()?].to_vec())
    }

    #[test]
    fn an_access_control_list_is_kept_and_none_is_gained() {
        let folder = TempDir::new().unwrap();
        let (listed, plain) = (write(&folder, "listed.csv", "old"), write(&folder, "plain.csv", "old"));
        let is_supported = set_acl(&listed, ACCESS_ACL, USER);
        set_acl(folder.path().to_str().unwrap(), c"system.posix_acl_default", OTHER_USER);
        assert_eq!(acl(&listed).is_some(), is_supported);
        for path in [listed, plain] {
            let before = (acl(&path), owner_group_and_mode(&path));
            save_to(&path).unwrap();
            assert_eq!((acl(&path), owner_group_and_mode(&path)), before);
        }
    }
}
