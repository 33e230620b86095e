//! Adds to the end of a text file, all of it or nothing.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom, Write};
use std::path::Path;

use super::save::refusal;

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// A file that no other appender can change until this is dropped.
pub(super) struct Appender {
    file: File,
    length: u64,
    /// Where its text starts, after any byte-order mark.
    start: u64,
}

impl Appender {
    /// Makes the file if there is none.
    pub fn open(path: &Path) -> io::Result<Self> {
        // Opening a named pipe would wait for a reader.
        if path.metadata().is_ok_and(|found| !found.is_file()) {
            return Err(io::Error::other("it is not a regular file"));
        }
        let file = File::options().read(true).append(true).create(true).open(path)?;
        // Where a file system has no locks, two programs that start one table together may both write its header.
        let _ = file.lock();
        let mut head = Vec::new();
        (&file).take(BYTE_ORDER_MARK.len() as u64).read_to_end(&mut head)?;
        if let [0xff, 0xfe, ..] | [0xfe, 0xff, ..] = head[..] {
            return Err(refusal("it is in UTF-16, and what is appended is in UTF-8", "save the file as UTF-8 first"));
        }
        let start = if head == BYTE_ORDER_MARK { head.len() as u64 } else { 0 };
        Ok(Self { length: file.metadata()?.len(), file, start })
    }

    /// Reads its text from the start.
    pub fn contents(&self) -> io::Result<BufReader<&File>> {
        (&self.file).seek(SeekFrom::Start(self.start))?;
        Ok(BufReader::new(&self.file))
    }

    /// Whether what is appended starts a line.
    pub fn ends_line(&self) -> io::Result<bool> {
        if self.length <= self.start {
            return Ok(true);
        }
        let mut last = [0];
        (&self.file).seek(SeekFrom::Start(self.length - 1))?;
        (&self.file).read_exact(&mut last)?;
        Ok(matches!(last, [b'\n' | b'\r']))
    }

    pub fn append(self, bytes: &[u8]) -> io::Result<()> {
        // A full disk may have taken a part.
        self.write_whole(bytes).inspect_err(|_| _ = self.file.set_len(self.length))
    }

    /// Linux ends a killed process's write at the next page. So bytes that cross into one are written by a helper, which
    /// outlives a kill of this process or of its group.
    #[cfg(target_os = "linux")]
    fn write_whole(&self, bytes: &[u8]) -> io::Result<()> {
        const MIN_PAGE_BYTES: u64 = 4096;
        let mut write = || (&self.file).write_all(bytes);
        if self.length % MIN_PAGE_BYTES + bytes.len() as u64 <= MIN_PAGE_BYTES {
            write()
        } else {
            helper::run(&mut write)
        }
    }

    #[cfg(not(target_os = "linux"))]
    fn write_whole(&self, bytes: &[u8]) -> io::Result<()> {
        (&self.file).write_all(bytes)
    }
}

#[cfg(target_os = "linux")]
mod helper {
    use std::ffi::{c_int, c_void};
    use std::io;
    use std::mem::MaybeUninit;
    use std::ptr::null_mut;

    const STACK_WORDS: usize = 4096;

    struct Job<'a> {
        work: &'a mut dyn FnMut() -> io::Result<()>,
        outcome: Option<io::Result<()>>,
    }

    /// Does `work` in a process that shares this one's memory and files, as `vfork` gives. It must only make system
    /// calls. If no process can be had, this one does the work.
    pub fn run(work: &mut dyn FnMut() -> io::Result<()>) -> io::Result<()> {
        let (mut job, mut stack) = (Job { work, outcome: None }, Box::<[u128]>::new_uninit_slice(STACK_WORDS));
        let flags = libc::CLONE_VM | libc::CLONE_FILES | libc::CLONE_VFORK;
        // SAFETY: this thread is suspended until the helper has ended, so only the helper uses the job and the stack.
        // No signal handler can run in it.
        let helper = with_signals_blocked(|| unsafe {
            libc::clone(start, stack.as_mut_ptr_range().end.cast(), flags, (&raw mut job).cast())
        });
        if helper < 0 {
            return (job.work)();
        }
        // SAFETY: it only reaps the helper.
        while unsafe { libc::waitpid(helper, null_mut(), libc::__WCLONE) } < 0
            && io::Error::last_os_error().kind() == io::ErrorKind::Interrupted
        {}
        job.outcome.unwrap_or_else(|| Err(io::Error::other("the write was killed")))
    }

    extern "C" fn start(job: *mut c_void) -> c_int {
        // SAFETY: `run` passes its job, and does not touch that meanwhile. `setpgid` takes no pointer.
        let (job, _) = unsafe { (&mut *job.cast::<Job>(), libc::setpgid(0, 0)) };
        job.outcome = Some((job.work)());
        0
    }

    fn with_signals_blocked<T>(work: impl FnOnce() -> T) -> T {
        let [mut all, mut before] = [MaybeUninit::<libc::sigset_t>::uninit(); 2];
        // SAFETY: the first call fills `all`, and the second fills `before`.
        unsafe {
            libc::sigfillset(all.as_mut_ptr());
            libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), before.as_mut_ptr());
        }
        let result = work();
        // SAFETY: `before` was filled above.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), null_mut()) };
        result
    }
}
